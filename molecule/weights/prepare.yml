---
- name: One host is new
  hosts: n2
  gather_facts: false
  tasks:
    - name: Weights and pins are gone
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: [/root/.cache/huggingface, /var/lib/k3prov]
