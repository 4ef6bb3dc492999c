---
- name: Ask the engines and routers whether they serve
  k3prov.cluster.rolling:
    step: read
    wait: true
  any_errors_fatal: true
  register: _probe_host # noqa: var-naming[no-role-prefix]

- name: Go on to the next hosts, or stop after a failure
  k3prov.cluster.rolling:
    step: end
  run_once: true
  register: _prepare_state
