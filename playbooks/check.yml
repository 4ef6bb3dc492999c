---
- name: Hold the hosts against the plan
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Hosts are checked
      ansible.builtin.import_role:
        name: k3prov.cluster.preflight
        rolespec_validate: false
        public: true
      vars:
        preflight_defer: "{{ k3prov_deep | default(false) | bool }}"

    # A conditional include costs a process for each host, and `meta` does not.
    - name: A plain check is done
      ansible.builtin.meta: end_play
      when: not k3prov_deep | default(false) | bool

    # As a role, it would read and check the hosts a second time.
    - name: Fabric is measured, and reported with the checks
      ansible.builtin.include_tasks: ../roles/fabric/tasks/main.yml
