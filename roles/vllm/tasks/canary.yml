---
- name: Check that the canary started
  k3prov.cluster.outcome:
    of: steps
  run_once: true
  register: _vllm_canary

- name: Test the canary
  when: _vllm_canary.ok
  block:
    - name: "{{ vllm_step.title }}"
      ansible.builtin.include_role:
        name: k3prov.cluster.smoke
        tasks_from: engine
        rolespec_validate: false
      vars:
        smoke_engine: "{{ vllm_step.engine }}"
        smoke_renew_lock: true

    - name: Record the result of the smoke tests
      k3prov.cluster.outcome:
        of: smoke
        engine: "{{ vllm_step.engine }}"
      run_once: true
