---
- name: Lock is this run's
  ansible.builtin.import_tasks: lock.yml

- name: Waves have gone through
  ansible.builtin.import_tasks: waves.yml

- name: A wave that failed is undone
  ansible.builtin.include_tasks: undo.yml
  when: _vllm_rollout.waves | length > 0 and _vllm_so_far.undo

- name: Lock is free
  k3prov.cluster.change:
    step: release
  when: inventory_hostname in _vllm_rollout.hosts

- name: Outcome is reported
  k3prov.cluster.outcome:
  run_once: true
