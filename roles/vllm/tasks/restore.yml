---
- name: What the hosts have kept is known
  k3prov.cluster.change:
    step: recall

- name: Way back is known
  k3prov.cluster.rollout:
    state: restore
  run_once: true
  register: _vllm_rollout

- name: Lock is this run's
  ansible.builtin.import_tasks: lock.yml

- name: Last good launch serves again
  ansible.builtin.import_tasks: waves.yml

- name: Lock is free
  k3prov.cluster.change:
    step: release
  when: inventory_hostname in _vllm_rollout.hosts

- name: Outcome is known
  k3prov.cluster.outcome:
    of: trial
  run_once: true
  register: _vllm_outcome
