---
- name: "{{ vllm_step.title }}"
  k3prov.cluster.guard:
    step: "{{ vllm_step.name }}"
  when: inventory_hostname in vllm_step.hosts
