---
# The inventory's own length may be one that does not fit.
- name: Choose a length that can launch
  k3prov.cluster.capacity:
    step: choose
    original: "{{ _capacity_run.original }}"
    length: "{{ _capacity_run.first }}"
  run_once: true
  register: _probe_inventory # noqa: var-naming[no-role-prefix]

# While the service still runs, and so that no download counts as start-up time.
- name: Stage the hosts
  ansible.builtin.include_role:
    name: k3prov.cluster.stage
    tasks_from: work

- name: List the lengths left to measure
  k3prov.cluster.capacity:
    step: plan
    original: "{{ _capacity_run.original }}"
  run_once: true
  register: _capacity_plan

- name: Check that the image can replay conversations
  k3prov.cluster.load:
    state: checked
  run_once: true
  delegate_to: "{{ _capacity_plan.host }}"
  when: _capacity_plan.cache_hosts | length > 0 and _capacity_plan.trials | length > 0

- name: Measure the lengths, then restore the deployment
  block:
    - name: Measure each length
      ansible.builtin.include_tasks: length.yml
      loop: "{{ _capacity_plan.trials }}"
      loop_control:
        loop_var: capacity_trial
        label: "{{ capacity_trial.length }}"
  always:
    - name: Stop any running load test
      k3prov.cluster.load:
        state: absent
      run_once: true
      delegate_to: "{{ _capacity_plan.host }}"

    - name: Restore the original deployment
      ansible.builtin.include_role:
        name: k3prov.cluster.vllm
        tasks_from: restore

- name: Report the curve
  k3prov.cluster.capacity:
    step: report
    keys: "{{ _capacity_plan.keys_in_order }}"
    outcome: "{{ _vllm_outcome }}"
  run_once: true
