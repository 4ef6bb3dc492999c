---
# The inventory's own length may be one that does not fit.
- name: A length that can launch is chosen
  k3prov.cluster.capacity:
    step: choose
    original: "{{ _capacity_run.original }}"
    length: "{{ _capacity_run.first }}"
  run_once: true
  register: _probe_inventory # noqa: var-naming[no-role-prefix]

# While the service still runs, and so that no download counts as start-up time.
- name: Hosts are staged
  ansible.builtin.include_role:
    name: k3prov.cluster.stage
    tasks_from: work

- name: Lengths that are left to measure are known
  k3prov.cluster.capacity:
    step: plan
    original: "{{ _capacity_run.original }}"
  run_once: true
  register: _capacity_plan

- name: Lengths are tried
  block:
    - name: Each length is measured
      ansible.builtin.include_tasks: length.yml
      loop: "{{ _capacity_plan.trials }}"
      loop_control:
        loop_var: capacity_trial
        label: "{{ capacity_trial.length }}"
  always:
    - name: No load is left running
      k3prov.cluster.load:
        state: absent
      run_once: true
      delegate_to: "{{ _capacity_plan.host }}"

    - name: Original deployment is back
      ansible.builtin.include_role:
        name: k3prov.cluster.vllm
        tasks_from: restore

- name: Curve is reported
  k3prov.cluster.capacity:
    step: report
    keys: "{{ _capacity_plan.keys_in_order }}"
    outcome: "{{ _vllm_outcome }}"
  run_once: true
