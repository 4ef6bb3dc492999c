---
- name: Copy the compile caches to new hosts and spares
  k3prov.cluster.compile_cache:
  run_once: true
  delegate_to: "{{ _stage_caches.next if item else inventory_hostname }}"
  loop: "{{ range(5000) | list }}"
  loop_control:
    label: "{{ _stage_caches.msg | default(item) }}"
    break_when: _stage_caches.done | default(true)
  register: _stage_caches
