---
- name: What is deployed is known
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
  vars:
    probe_whole_inventory: true

- name: Groups are run
  ansible.builtin.import_tasks: groups.yml

- name: Every group passes
  k3prov.cluster.smoke:
    step: report
    outcome: "{{ _smoke_steps.results[-1].outcome }}"
  run_once: true
