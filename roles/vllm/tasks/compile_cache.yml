---
- name: "{{ vllm_step.title }}"
  k3prov.cluster.compile_cache:
    after_launch: true
  run_once: true
  delegate_to: "{{ _vllm_caches.next if item else inventory_hostname }}"
  loop: "{{ range(5000) | list }}"
  loop_control:
    label: "{{ _vllm_caches.msg | default(item) }}"
    break_when: _vllm_caches.done | default(true)
  register: _vllm_caches
