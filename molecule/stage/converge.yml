---
- name: The role stages hosts from a site's own playbook
  hosts: vllm
  gather_facts: false
  roles:
    - role: k3prov.cluster.stage
