---
- name: Show what runs, and whether it answers
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Hosts are read
      ansible.builtin.import_role:
        name: k3prov.cluster.probe
        rolespec_validate: false
      vars:
        probe_read: status

    - name: Status is shown
      k3prov.cluster.report:
        of: status
      run_once: true
