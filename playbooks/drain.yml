---
- name: Finish the requests of engines, stop them, and keep them out of service
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Drain the engines
      ansible.builtin.import_role:
        name: k3prov.cluster.vllm
        tasks_from: drain_hosts
        rolespec_validate: false
