---
- name: It is known whether the replica started
  k3prov.cluster.outcome:
    of: waves
  run_once: true
  register: _vllm_so_far

- name: Replica is tried
  when: _vllm_so_far.ok
  block:
    - name: Smoke has run
      ansible.builtin.include_role:
        name: k3prov.cluster.smoke
        tasks_from: engine
        rolespec_validate: false
      vars:
        smoke_engine: "{{ vllm_wave.gate }}"

    - name: Verdict is noted
      k3prov.cluster.outcome:
        of: smoke
        engine: "{{ vllm_wave.gate }}"
      run_once: true
