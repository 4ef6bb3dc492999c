---
- name: Drain the hosts
  ansible.builtin.import_tasks: without_plan.yml
  vars:
    vllm_goal: drain
