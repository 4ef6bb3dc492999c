---
- name: Hosts are read
  ansible.builtin.include_role:
    name: k3prov.cluster.probe
  when: _probe_host is not defined

# The hosts do the work among themselves. This one task tells each its part, and then looks at them in turn.
- name: Weights are on every host, and verified
  k3prov.cluster.weights:
    defer: "{{ weights_defer }}"
  run_once: true
  delegate_to: "{{ _weights_step.next if item else inventory_hostname }}"
  loop: "{{ range(20000) | list }}"
  loop_control:
    label: "{{ _weights_step.msg | default(item) }}"
    break_when: _weights_step.done | default(true)
  register: _weights_step

- name: Facts are current
  ansible.builtin.include_role:
    name: k3prov.cluster.probe
    tasks_from: again
  when: _weights_step.results[-1].worked
