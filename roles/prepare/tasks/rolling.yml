---
- name: Ask the engines and routers whether they serve
  k3prov.cluster.rolling:
    step: read
  any_errors_fatal: true
  register: _probe_host # noqa: var-naming[no-role-prefix]

- name: Order the engines, and require consent
  k3prov.cluster.rolling:
    step: plan
  run_once: true
  register: _prepare_state

- name: Repair each engine in turn
  ansible.builtin.include_tasks: turn.yml
  loop: "{{ range(_prepare_state.turns) | list }}"
  loop_control:
    loop_var: prepare_turn

- name: Report the outcome
  k3prov.cluster.rolling:
    step: report
  run_once: true
