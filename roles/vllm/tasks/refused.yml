---
- name: Pins are those of what serves, so that an upgrade is not tried again unasked
  k3prov.cluster.change:
    step: unpin
  when: inventory_hostname in _vllm_rollout.hosts and _vllm_rollout.unpins

- name: Apply ends
  ansible.builtin.fail:
    msg: The launch was refused, and nothing was stopped.
  run_once: true
