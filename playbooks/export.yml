---
- name: Write the plan as files for a scheduler
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Export the plan
      k3prov.cluster.export:
      run_once: true
