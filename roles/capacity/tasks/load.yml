---
- name: Load is started
  k3prov.cluster.load:
    state: started
    key: "{{ capacity_trial.key }}"
    step: "{{ capacity_load.step }}"
  run_once: true
  delegate_to: "{{ _capacity_plan.host }}"
  register: _capacity_load

- name: Load is waited for
  ansible.builtin.include_tasks: wait.yml
  when: not _capacity_load.done
