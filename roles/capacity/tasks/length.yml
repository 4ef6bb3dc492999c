---
- name: Length is chosen
  k3prov.cluster.capacity:
    step: choose
    original: "{{ _capacity_run.original }}"
    length: "{{ capacity_trial.length }}"
  run_once: true
  register: _probe_inventory # noqa: var-naming[no-role-prefix]

- name: Length is launched
  ansible.builtin.include_role:
    name: k3prov.cluster.vllm
    tasks_from: trial

- name: Start is noted
  k3prov.cluster.capacity:
    step: launched
    key: "{{ capacity_trial.key }}"
    outcome: "{{ _vllm_outcome }}"
  run_once: true
  register: _capacity_launch

- name: Launch is measured
  ansible.builtin.include_tasks: measure.yml
  when: _capacity_launch.started
