---
# Every task runs under any tags. The tags of the check roles select the repairs.
- name: Read the package sources and kernels
  k3prov.cluster.repairs:
    step: read
  any_errors_fatal: true
  register: _probe_host # noqa: var-naming[no-role-prefix]
  tags: [always]

- name: List the repairs, and require consent
  k3prov.cluster.repairs:
    step: list
    nvidia_driver: "{{ prepare_nvidia_driver }}"
    amdgpu_release: "{{ prepare_amdgpu_release }}"
  run_once: true
  register: _prepare_state
  tags: [always]

- name: Make the repairs, round by round
  ansible.builtin.include_tasks: {file: round.yml, apply: {tags: [always]}}
  loop: "{{ _prepare_state.rounds }}"
  loop_control:
    loop_var: prepare_round
  tags: [always]

- name: Drain, repair and resume the engines, one at a time
  ansible.builtin.include_tasks: {file: rolling.yml, apply: {tags: [always]}}
  when: _prepare_state.rolling is defined
  tags: [always]

- name: Report the outcome
  k3prov.cluster.repairs:
    step: report
  run_once: true
  when: _prepare_state.rolling is not defined
  tags: [always]
