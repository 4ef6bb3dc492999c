---
- name: Bring the image and the weights to every host
  hosts: "{{ groups | default({}) | k3prov.cluster.members }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  roles:
    - role: k3prov.cluster.stage
