---
- name: Choose the next hosts
  k3prov.cluster.rolling:
    step: begin
  run_once: true
  register: _prepare_state

- name: Drain the engine
  ansible.builtin.include_tasks: drain.yml
  when: _prepare_state.drain

- name: Make the repairs, round by round
  ansible.builtin.include_tasks: round.yml
  loop: "{{ _prepare_state.rounds }}"
  loop_control:
    loop_var: prepare_round

- name: Check that the repairs are complete
  k3prov.cluster.rolling:
    step: repaired
  run_once: true
  register: _prepare_state

- name: Resume the engine
  ansible.builtin.include_tasks: resume.yml
  when: _prepare_state.resume

- name: End the turn
  ansible.builtin.import_tasks: end_turn.yml
