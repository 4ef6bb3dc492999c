---
- name: Drain the engine, or stop
  block:
    - name: Drain the engine
      ansible.builtin.include_role: {name: k3prov.cluster.vllm, tasks_from: drain_hosts, rolespec_validate: false}
      vars:
        _vllm_options: "{{ _prepare_state.options }}" # noqa: var-naming[no-role-prefix]
  rescue:
    - name: Record why the drain failed
      k3prov.cluster.rolling:
        step: failed
      run_once: true
      register: _prepare_state

    - name: Stop
      ansible.builtin.import_tasks: end_turn.yml

- name: Refresh the facts
  ansible.builtin.import_tasks: reread.yml
