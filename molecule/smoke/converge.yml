---
- name: The role fails an endpoint on which nothing listens
  hosts: vllm
  gather_facts: false
  tasks:
    - name: Role fails
      block:
        - name: Role runs alone
          ansible.builtin.include_role:
            name: k3prov.cluster.smoke
      rescue:
        - name: Failure is noted
          ansible.builtin.set_fact:
            role_failed: true

    - name: Every host was stopped
      ansible.builtin.assert:
        that: role_failed | default(false)
