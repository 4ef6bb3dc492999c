---
# The last part of `down`. It needs the rollout that has just removed the services.
- name: List what k3prov still holds
  k3prov.cluster.purge:
    step: read
  register: _prune_held

- name: Select what to purge
  k3prov.cluster.purge:
    step: select
  run_once: true
  register: _prune_selection

- name: Purge
  when: not _prune_selection.idle
  block:
    - name: Remove all but the weights
      k3prov.cluster.purge:
        step: remove
      register: _prune_removal

    - name: Report what was purged
      k3prov.cluster.purge:
        step: report
      run_once: true
