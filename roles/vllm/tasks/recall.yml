---
- name: Inventory is valid
  k3prov.cluster.inventory:
    # A mistake in the recipe must not stand between an operator and the launch that worked.
    recipe: false
    whole: true
  run_once: true
  register: _probe_inventory # noqa: var-naming[no-role-prefix]

- name: What the hosts run and have kept is known
  k3prov.cluster.change:
    step: recall

- name: Changes are known
  k3prov.cluster.rollout:
    state: "{{ vllm_goal }}"
  run_once: true
  register: _vllm_rollout

- name: Change is made
  ansible.builtin.include_tasks: command.yml
  when: not _vllm_rollout.idle
