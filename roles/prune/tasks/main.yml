---
- name: Read the hosts
  ansible.builtin.import_role:
    name: k3prov.cluster.probe

- name: List what k3prov holds
  k3prov.cluster.prune:
    step: read
  register: _prune_held

- name: Read the launches of the hosts that the limit leaves out
  k3prov.cluster.prune:
    step: read
  run_once: true
  delegate_to: "{{ item }}"
  loop: "{{ _probe_inventory.hosts | reject('in', ansible_play_hosts_all) | list }}"
  register: _prune_excluded

- name: Select what to remove
  k3prov.cluster.prune:
    step: select
  run_once: true
  register: _prune_selection

- name: End the role if there is nothing to remove, or in a dry run
  ansible.builtin.meta: end_role
  when: _prune_selection.idle

- name: Remove what no launch needs
  k3prov.cluster.prune:
    step: remove
  register: _prune_removal

- name: Report what was removed
  k3prov.cluster.prune:
    step: report
  run_once: true
