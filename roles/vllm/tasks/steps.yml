---
# After a step that did not work, the others do nothing.
- name: Hosts are marked as changing, and their watchdogs have stopped
  k3prov.cluster.change:
    step: begin
    wave: "{{ vllm_wave.number }}"
  when: inventory_hostname in vllm_wave.hosts

- name: Engines have finished their requests
  ansible.builtin.include_tasks: drain.yml
  when: vllm_wave.leave | length > 0

- name: Outdated services are stopped, and files are written
  k3prov.cluster.change:
    step: change
    wave: "{{ vllm_wave.number }}"
  when: inventory_hostname in vllm_wave.changing

- name: Services are up
  ansible.builtin.include_tasks: launch.yml
  loop: "{{ vllm_wave.phases }}"
  loop_control:
    loop_var: vllm_phase
    label: "{{ vllm_phase.name }}"

- name: First replica has passed smoke
  ansible.builtin.include_tasks: gate.yml
  when: vllm_wave.gate is not none

- name: Routers send requests to the engines
  k3prov.cluster.change:
    step: join
    wave: "{{ vllm_wave.number }}"
  when: inventory_hostname in vllm_wave.joins

- name: Launch is kept as a good one
  k3prov.cluster.change:
    step: keep
    wave: "{{ vllm_wave.number }}"
  when: inventory_hostname in vllm_wave.hosts
