---
- name: List the changes and the restarts
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Read the hosts
      ansible.builtin.import_role:
        name: k3prov.cluster.probe
        rolespec_validate: false
      vars:
        probe_read: history

    - name: Show the history
      k3prov.cluster.report:
        of: history
      run_once: true
