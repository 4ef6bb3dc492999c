---
- name: Hosts are read again
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    tasks_from: again
    rolespec_validate: false

- name: Changes are known
  k3prov.cluster.rollout:
    state: trial
  run_once: true
  register: _vllm_rollout

- name: Staging has finished before anything stops
  ansible.builtin.include_tasks: stage.yml
  vars:
    vllm_goal: trial
  when: _vllm_rollout.unstaged

- name: Lock is this run's
  ansible.builtin.import_tasks: lock.yml

- name: Trial has been launched
  ansible.builtin.import_tasks: waves.yml

- name: Outcome is known
  k3prov.cluster.outcome:
    of: trial
  run_once: true
  register: _vllm_outcome
