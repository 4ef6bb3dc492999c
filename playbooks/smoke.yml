---
- name: Run the acceptance groups against the endpoint and every engine
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  roles:
    - role: k3prov.cluster.smoke
