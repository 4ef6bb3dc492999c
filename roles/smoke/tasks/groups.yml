---
- name: Select the servers to test
  k3prov.cluster.smoke:
    step: plan
    engine: "{{ smoke_engine | default(omit) }}"
    renew_lock: "{{ smoke_renew_lock | default(false) }}"
  run_once: true
  register: _smoke_plan

# One task, because the tunnels last as long as its process. Delegation gives it each host's SSH settings.
# Each item runs one step, and names the host of the next.
- name: Run the test groups
  k3prov.cluster.smoke:
    step: next
    engine: "{{ smoke_engine | default(omit) }}"
    renew_lock: "{{ smoke_renew_lock | default(false) }}"
  run_once: true
  delegate_to: "{{ _smoke_steps.next if smoke_item else _smoke_plan.next }}"
  loop: "{{ range(_smoke_plan.max_items) | list }}"
  loop_control:
    loop_var: smoke_item
    label: "{{ _smoke_steps.msg | default(smoke_item) }}"
    break_when: _smoke_steps.next is not defined
  register: _smoke_steps
