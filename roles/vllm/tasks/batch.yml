---
- name: Check the last batch for failures, and get the next steps
  k3prov.cluster.outcome:
    of: batch
  run_once: true
  register: _vllm_next

- name: Run the steps
  ansible.builtin.include_tasks: "{{ _vllm_step_files[vllm_step.name] | default('step') }}.yml"
  vars:
    _vllm_step_files: {guard: guard, recheck: guard, drain: drain, wait: wait, canary: canary, caches: compile_cache}
  loop: "{{ _vllm_next.steps }}"
  loop_control:
    loop_var: vllm_step
    label: "{{ vllm_step.title }}"
