---
- name: Earlier launch serves again
  ansible.builtin.import_tasks: recall.yml
  vars:
    vllm_goal: rollback
