---
# One host first, or two runs could each get half of the hosts and both give up.
- name: Lock is taken on the first host
  k3prov.cluster.change:
    step: lock
  run_once: true
  delegate_to: "{{ _vllm_rollout.hosts | first }}"

- name: Lock is taken on the others
  k3prov.cluster.change:
    step: lock
  when: inventory_hostname in _vllm_rollout.hosts[1:]
