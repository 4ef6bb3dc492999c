---
- name: The image's own parser accepts the flags
  k3prov.cluster.flags:
    hosts: "{{ image_flags_hosts }}"
    step: "{{ item }}"
  run_once: true
  delegate_to: "{{ _image_trial.next if item else inventory_hostname }}"
  loop: "{{ range(image_flags_hosts | length + 1) | list }}"
  loop_control:
    label: "{{ _image_trial.msg | default(item) }}"
    break_when: _image_trial.done | default(true)
  register: _image_trial
