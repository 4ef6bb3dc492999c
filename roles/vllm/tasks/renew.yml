---
- name: Lock is still this run's
  k3prov.cluster.change:
    step: renew
  when: inventory_hostname in _vllm_rollout.hosts
