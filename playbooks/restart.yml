---
- name: Restart whole engines
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Engines are launched afresh
      ansible.builtin.import_role:
        name: k3prov.cluster.vllm
        tasks_from: restart
        rolespec_validate: false
