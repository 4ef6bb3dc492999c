---
- name: Check that the role prunes from a site's own playbook
  hosts: vllm
  gather_facts: false
  roles:
    - role: k3prov.cluster.prune
