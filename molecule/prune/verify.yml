---
- name: Check that only k3prov's own cache is gone
  hosts: vllm
  gather_facts: false
  tasks:
    - name: List what is left
      ansible.builtin.command:
        argv: [find, /var/cache/k3prov, /root/.cache/huggingface/hub, "!", -type, d]
      register: left
      changed_when: false
      failed_when: >-
        'triton/kernel' in left.stdout or 'notes.txt' not in left.stdout or 'model.safetensors' not in left.stdout
