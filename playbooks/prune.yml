---
- name: Remove the staged weights, images and caches that no launch needs
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  roles:
    - role: k3prov.cluster.prune
