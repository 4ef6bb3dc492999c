---
- name: Check drained hosts, and launch their engines
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Resume the engines
      ansible.builtin.import_role:
        name: k3prov.cluster.vllm
        tasks_from: resume
        rolespec_validate: false
