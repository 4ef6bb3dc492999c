---
- name: Staging has finished before anything stops
  ansible.builtin.include_tasks: stage.yml
  vars:
    vllm_goal: present
  when: _vllm_rollout.unstaged

- name: New image accepts the flags before anything stops
  when: not _vllm_rollout.idle and _vllm_rollout.relaunched | length > 0
  block:
    - name: Flags are tried
      ansible.builtin.include_role:
        name: k3prov.cluster.image
        tasks_from: flags
        rolespec_validate: false
      vars:
        image_flags_hosts: "{{ _vllm_rollout.relaunched }}"
  rescue:
    - name: Pins are those of what serves, so that an upgrade is not tried again unasked
      k3prov.cluster.change:
        step: unpin
      when: inventory_hostname in _vllm_rollout.hosts and _vllm_rollout.unpins

    - name: Apply ends
      ansible.builtin.fail:
        msg: The image refused the flags, and nothing was stopped.
      run_once: true

- name: Change is made
  ansible.builtin.include_tasks: command.yml
  when: not _vllm_rollout.idle
