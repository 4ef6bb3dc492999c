---
- name: Launch to go back to is the last good one
  k3prov.cluster.change:
    step: turn_back
  when: inventory_hostname in (vllm_way | default(_vllm_rollout)).turns_back

- name: Each wave follows one that worked
  ansible.builtin.include_tasks: wave.yml
  loop: "{{ (vllm_way | default(_vllm_rollout)).waves }}"
  loop_control:
    loop_var: vllm_wave
    label: "{{ vllm_wave.title }}"
