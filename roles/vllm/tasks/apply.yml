---
- name: Staging has finished before anything stops
  ansible.builtin.include_tasks: stage.yml
  vars:
    vllm_goal: present
  when: _vllm_rollout.unstaged

- name: Change is made
  ansible.builtin.include_tasks: command.yml
  when: not _vllm_rollout.idle
