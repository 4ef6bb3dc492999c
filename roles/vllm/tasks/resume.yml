---
- name: Apply the plan to the drained hosts
  ansible.builtin.import_tasks: main.yml
  vars:
    _vllm_resume: true
