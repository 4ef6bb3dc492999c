---
# Two plays, because a conditional include is a task for every host, and `meta` is not.
- name: Hold the hosts against the plan
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: A deep check is left to the next play
      ansible.builtin.meta: end_play
      when: k3prov_deep | default(false) | bool

    - name: Hosts are checked
      ansible.builtin.import_role:
        name: k3prov.cluster.preflight
        rolespec_validate: false

- name: With k3prov_deep, also measure the fabric
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: A plain check is done
      ansible.builtin.meta: end_play
      when: not k3prov_deep | default(false) | bool

    # The fabric role makes the same checks first, and reports them with its own.
    - name: Hosts are checked and measured
      ansible.builtin.include_role:
        name: k3prov.cluster.fabric
