---
- name: Routers send the engines no more requests
  k3prov.cluster.change:
    step: leave
    wave: "{{ vllm_wave.number }}"
  when: inventory_hostname in vllm_wave.leave

- name: Requests have ended
  k3prov.cluster.drain:
  when: inventory_hostname in vllm_wave.drains
