---
- name: What is deployed is known
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    rolespec_validate: false
  vars:
    probe_read: units
    probe_whole_inventory: true

- name: Changes are known
  k3prov.cluster.rollout:
    state: absent
  run_once: true
  register: _vllm_rollout

- name: No watchdog is left to start a rank again
  k3prov.cluster.change:
    step: quiet
  when: inventory_hostname in _vllm_rollout.watched

- name: Services are gone
  k3prov.cluster.change:
    step: clear
  when: inventory_hostname in _vllm_rollout.hosts

- name: Outcome is reported
  k3prov.cluster.outcome:
  run_once: true
