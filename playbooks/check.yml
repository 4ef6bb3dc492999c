---
- name: Hold the hosts against the plan
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    # The fabric role makes the same checks first, and reports them with its own.
    - name: Hosts are checked
      ansible.builtin.include_role:
        name: k3prov.cluster.{{ 'fabric' if k3prov_deep | default(false) | bool else 'preflight' }}
        rolespec_validate: false
