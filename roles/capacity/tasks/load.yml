---
- name: Read the cache counters before the load
  k3prov.cluster.load:
    state: counted
  run_once: true
  delegate_to: "{{ capacity_host }}"
  loop: "{{ _capacity_plan.cache_hosts }}"
  loop_control:
    loop_var: capacity_host
  register: _capacity_before

- name: Start the load test
  k3prov.cluster.load:
    state: started
    key: "{{ capacity_trial.key }}"
    step: "{{ capacity_load.step }}"
  run_once: true
  delegate_to: "{{ _capacity_plan.host }}"
  register: _capacity_load

- name: Wait for the load test
  ansible.builtin.include_tasks: wait.yml
  when: not _capacity_load.done

- name: Read the cache counters after the load
  k3prov.cluster.load:
    state: counted
  run_once: true
  delegate_to: "{{ capacity_host }}"
  loop: "{{ _capacity_plan.cache_hosts }}"
  loop_control:
    loop_var: capacity_host
  register: _capacity_after

- name: Record the hit rate
  k3prov.cluster.capacity:
    step: counted
    key: "{{ capacity_trial.key }}"
    concurrency: "{{ capacity_load.concurrency }}"
    before: "{{ _capacity_before.results | map(attribute='counters') | list }}"
    after: "{{ _capacity_after.results | map(attribute='counters') | list }}"
  run_once: true
  when: _capacity_plan.cache_hosts | length > 0
