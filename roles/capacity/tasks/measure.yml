---
- name: Read the hosts after the launch
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    tasks_from: again

- name: Run the test groups
  ansible.builtin.import_role:
    name: k3prov.cluster.smoke
    tasks_from: groups
  vars:
    smoke_renew_lock: true

- name: Record the groups' results
  k3prov.cluster.capacity:
    step: tested
    key: "{{ capacity_trial.key }}"
    tested: "{{ _smoke_steps.results[-1].outcome }}"
  run_once: true
  register: _capacity_tested

- name: Run the load test at each concurrency
  ansible.builtin.include_tasks: load.yml
  loop: "{{ _capacity_tested.loads }}"
  loop_control:
    loop_var: capacity_load
    label: "{{ capacity_load.concurrency }}"
