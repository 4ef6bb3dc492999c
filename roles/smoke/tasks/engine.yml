---
- name: Groups are run
  ansible.builtin.import_tasks: groups.yml

- name: Engine is judged
  k3prov.cluster.smoke:
    step: judge
    outcome: "{{ _smoke_steps.results[-1].outcome }}"
  run_once: true
  register: _smoke_verdict
