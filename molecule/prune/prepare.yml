---
- name: Fill the cache's folder
  hosts: vllm
  gather_facts: false
  tasks:
    - name: Write a compiled kernel and the user's notes
      ansible.builtin.shell:
        cmd: mkdir -p /var/cache/k3prov/triton && cd /var/cache/k3prov && echo a > triton/kernel && echo b > notes.txt
      changed_when: true
