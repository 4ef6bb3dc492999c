---
- name: What the hosts have kept is known
  k3prov.cluster.change:
    step: recall

- name: Way back is known
  k3prov.cluster.rollout:
    state: undo
  run_once: true
  register: _vllm_undo

- name: Last good launch serves again
  ansible.builtin.include_tasks: waves.yml
  vars:
    vllm_way: "{{ _vllm_undo }}"
  when: not _vllm_undo.idle
