---
- name: Routers that kept running have their engines back before they are asked
  k3prov.cluster.change:
    step: join
    wave: "{{ vllm_wave.number }}"
  when: vllm_phase.name == 'routers' and inventory_hostname in vllm_wave.joins

- name: Services are started
  k3prov.cluster.change:
    step: start
    wave: "{{ vllm_wave.number }}"
    phase: "{{ vllm_phase.name }}"
  when: inventory_hostname in vllm_phase.start

# One task looks at the hosts in turn. With a wait on each host, the head would
# sit out the whole timeout after a follower had died.
- name: A real completion comes back
  k3prov.cluster.watch:
    wave: "{{ vllm_wave.number }}"
    phase: "{{ vllm_phase.name }}"
  run_once: true
  delegate_to: "{{ vllm_phase.hosts[item % vllm_phase.hosts | length] if vllm_phase.hosts else omit }}"
  loop: "{{ range(vllm_phase.looks) | list }}"
  loop_control:
    label: "{{ _vllm_looks.msg | default(item) }}"
    break_when: _vllm_looks.done | default(true)
  register: _vllm_looks
  # The outcome fails the play, once the wave is undone and the lock is free.
  ignore_errors: true
