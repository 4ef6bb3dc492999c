---
- name: Read the deployed services
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    rolespec_validate: false
  vars:
    probe_read: units
    probe_whole_inventory: true

- name: Validate the request to purge
  k3prov.cluster.purge:
    step: validate
  run_once: true
  register: _vllm_purge

- name: Compute the rollout
  k3prov.cluster.rollout:
    state: absent
  run_once: true
  register: _vllm_rollout

- name: Remove the services
  ansible.builtin.import_tasks: rollout.yml

# Keep this last: a later step on a host would make k3prov's state folder again.
- name: Remove all else but the weights
  ansible.builtin.include_role:
    name: k3prov.cluster.prune
    tasks_from: purge
    rolespec_validate: false
  when: _vllm_purge.wanted
