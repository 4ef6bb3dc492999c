---
- name: Images and weights are on every host
  ansible.builtin.include_role:
    name: k3prov.cluster.stage
    tasks_from: work
    rolespec_validate: false
  vars:
    probe_ask: true

- name: Changes are known, now that all is pinned
  k3prov.cluster.rollout:
    state: "{{ vllm_goal }}"
    staged: true
  run_once: true
  register: _vllm_rollout

- name: What staging has shown is checked
  ansible.builtin.include_tasks: recheck.yml
  when: vllm_goal == 'present' and not _vllm_rollout.idle
