---
- name: Resume the engine, or leave it drained
  vars:
    _vllm_options: "{{ _prepare_state.options }}" # noqa: var-naming[no-role-prefix]
  block:
    - name: Resume the engine
      ansible.builtin.include_role: {name: k3prov.cluster.vllm, tasks_from: resume, rolespec_validate: false}
  rescue:
    - name: Record why the resume failed
      k3prov.cluster.rolling:
        step: failed
      run_once: true
      register: _prepare_state

    # A launch that fails has already ended the drain, and the next run would not know to resume the engine.
    - name: Drain the engine again, if that can be done
      block:
        - name: Drain the engine again
          ansible.builtin.include_role: {name: k3prov.cluster.vllm, tasks_from: drain_hosts, rolespec_validate: false}
      rescue:
        - name: Leave it to the report to say whether the engine is drained
          ansible.builtin.meta: noop
