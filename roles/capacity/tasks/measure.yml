---
- name: Hosts show the new launch
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    tasks_from: again

- name: Groups are run
  ansible.builtin.import_role:
    name: k3prov.cluster.smoke
    tasks_from: groups

- name: Groups are noted
  k3prov.cluster.capacity:
    step: tested
    key: "{{ capacity_trial.key }}"
    tested: "{{ _smoke_steps.results[-1].outcome }}"
  run_once: true
  register: _capacity_tested

- name: Load rises
  ansible.builtin.include_tasks: load.yml
  loop: "{{ _capacity_tested.loads }}"
  loop_control:
    loop_var: capacity_load
    label: "{{ capacity_load.concurrency }}"
