---
- name: Name the first cause of a failure, and its host
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  roles:
    - role: k3prov.cluster.probe
      probe_read: status
  tasks:
    - name: Journals are read
      k3prov.cluster.journal:
      register: _diagnose_journals

    - name: No log shows a cause of failure
      k3prov.cluster.diagnose:
      run_once: true
