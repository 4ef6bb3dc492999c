---
- name: Run the preflight checks
  ansible.builtin.import_role:
    name: k3prov.cluster.preflight
    rolespec_validate: false
  vars:
    _vllm_applies: true
    preflight_before_apply: true
    probe_whole_inventory: true

- name: Compute the rollout
  k3prov.cluster.rollout:
  run_once: true
  register: _vllm_rollout
  tags: [launch]

# A skipped task costs a process for each host, and `meta` does not.
- name: End the role if nothing differs, or in a dry run
  ansible.builtin.meta: end_role
  when: _vllm_rollout.idle
  tags: [launch]

# Included tasks inherit the tags of a block, and not those of the include.
- name: Stage
  tags: [stage]
  block:
    - name: Stage the image and the weights
      ansible.builtin.include_tasks: stage.yml
      vars:
        vllm_goal: present
      when: "'launch' in _preflight_verdict.allows and _vllm_rollout.unstaged"

    - name: Stage without launching
      ansible.builtin.include_role:
        name: k3prov.cluster.stage
      when: "'launch' not in _preflight_verdict.allows"

- name: Launch
  tags: [launch]
  block:
    - name: Try the devices before anything stops
      ansible.builtin.include_tasks: devices.yml
      when: _vllm_rollout.device_checks | length > 0

    - name: Try the flags before anything stops
      ansible.builtin.include_tasks: flags.yml
      when: not _vllm_rollout.idle and _vllm_rollout.relaunched | length > 0

    - name: Launch the plan
      ansible.builtin.include_tasks: rollout.yml
      when: not _vllm_rollout.idle
