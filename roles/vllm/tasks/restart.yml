---
- name: Engines are launched afresh
  ansible.builtin.import_tasks: recall.yml
  vars:
    vllm_goal: restart
