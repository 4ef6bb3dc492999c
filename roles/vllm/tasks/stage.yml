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

- name: Plan passes with the staged image's version and the staged model
  when: vllm_goal == 'present' and not _vllm_rollout.idle
  block:
    - name: Plan is checked again
      k3prov.cluster.verdict:
        before_apply: true
        staged: true
      run_once: true
      register: _preflight_verdict
  rescue:
    - name: Nothing is launched
      ansible.builtin.import_tasks: refused.yml
