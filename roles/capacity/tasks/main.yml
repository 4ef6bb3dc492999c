---
- name: Inventory is valid
  k3prov.cluster.lengths:
    whole: true
  run_once: true
  register: _probe_inventory # noqa: var-naming[no-role-prefix]

- name: Hosts are read
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    tasks_from: again

- name: Hosts are fit to launch, and may be interrupted
  k3prov.cluster.capacity:
    step: admit
  run_once: true
  register: _capacity_run

- name: Curve is measured
  ansible.builtin.include_tasks: curve.yml
  when: _capacity_run.go
