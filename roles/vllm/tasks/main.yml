---
- name: Every host is fit to launch
  ansible.builtin.import_role:
    name: k3prov.cluster.preflight
    rolespec_validate: false
  vars:
    preflight_before_apply: true
    probe_whole_inventory: true

- name: Changes are known
  k3prov.cluster.rollout:
  run_once: true
  register: _vllm_rollout

# A skipped task costs a process for each host, and `meta` does not.
- name: With nothing to change, the role is done
  ansible.builtin.meta: end_role
  when: _vllm_rollout.idle

- name: Hosts match the plan
  ansible.builtin.include_tasks: apply.yml
