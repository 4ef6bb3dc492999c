---
- name: What is left to stage is known
  k3prov.cluster.stage:
    step: "{{ 'check' if stage_alone | default(false) else 'pending' }}"
  run_once: true
  register: _stage_pending

- name: Images are staged
  ansible.builtin.include_role:
    name: k3prov.cluster.image
  when: _stage_pending.image

- name: Weights are staged
  ansible.builtin.include_role:
    name: k3prov.cluster.weights
  vars:
    weights_defer: "{{ stage_alone | default(false) }}"
  when: _stage_pending.weights
