---
- name: Find what is left to stage
  k3prov.cluster.stage:
    step: "{{ 'check' if stage_alone | default(false) else 'pending' }}"
  run_once: true
  register: _stage_pending

- name: Stage the images
  ansible.builtin.include_role:
    name: k3prov.cluster.image
    rolespec_validate: false
  vars:
    _stage_running: true
  when: _stage_pending.image and not _stage_pending.together

- name: Stage the weights
  ansible.builtin.include_role:
    name: k3prov.cluster.weights
    rolespec_validate: false
  vars:
    _stage_running: true
    weights_defer: "{{ stage_alone | default(false) }}"
    _weights_with_images: "{{ _stage_pending.together }}"
  when: _stage_pending.weights

- name: Stage the compile caches
  ansible.builtin.include_tasks: compile_cache.yml
  when: _stage_pending.caches
