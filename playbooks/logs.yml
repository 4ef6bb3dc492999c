---
- name: Show what the services printed
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Hosts are read
      ansible.builtin.import_role:
        name: k3prov.cluster.probe
        rolespec_validate: false
      vars:
        probe_read: logs

    - name: Logs are shown
      k3prov.cluster.report:
        of: logs
      run_once: true
      when: not k3prov_follow | default(false) | bool

    - name: Logs are followed until Ctrl-C
      k3prov.cluster.journal:
        follow: true
      when: k3prov_follow | default(false) | bool
