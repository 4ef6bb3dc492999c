---
- name: Name the first cause of a failure, and its host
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

    - name: Journals are read
      k3prov.cluster.journal:
      register: _diagnose_journals

    - name: No log shows a cause of failure
      k3prov.cluster.diagnose:
      run_once: true
