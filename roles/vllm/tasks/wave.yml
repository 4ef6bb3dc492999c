---
- name: Wave has gone through
  ansible.builtin.include_tasks: steps.yml
  when: vllm_wave.number == 0 or _vllm_so_far.ok

- name: It is known whether all has worked so far
  k3prov.cluster.outcome:
    of: waves
  run_once: true
  register: _vllm_so_far
