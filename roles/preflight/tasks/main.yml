---
# Validating a role's arguments is a task for every host. The plugins validate the same values.
- name: Hosts are read
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    rolespec_validate: false

# This makes the checks of the roles host, nvidia, rocm, rdma and container_runtime, on one plan.
- name: Every host passes every check
  k3prov.cluster.verdict:
    before_apply: "{{ preflight_before_apply }}"
    defer: "{{ preflight_defer }}"
  run_once: true
  register: _preflight_verdict
