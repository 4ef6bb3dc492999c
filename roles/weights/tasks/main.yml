---
- name: Read the settings and the hosts, unless the role stage has
  ansible.builtin.include_role:
    name: k3prov.cluster.probe
  when: _stage_running is not defined

# Each item calls one host, and names the next. The downloads and copies themselves run on all hosts at once.
- name: Copy the weights to every host and verify them
  k3prov.cluster.weights:
    defer: "{{ weights_defer }}"
    with_images: "{{ _weights_with_images | default(false) }}"
  run_once: true
  delegate_to: "{{ _weights_step.next if item else inventory_hostname }}"
  loop: "{{ range(40000 if _weights_with_images | default(false) else 20000) | list }}"
  loop_control:
    label: "{{ _weights_step.msg | default(item) }}"
    break_when: _weights_step.done | default(true)
  register: _weights_step

- name: Read the hosts again
  ansible.builtin.include_role:
    name: k3prov.cluster.probe
    tasks_from: again
  when: _weights_step.results[-1].worked
