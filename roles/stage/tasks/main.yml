---
- name: Read the hosts
  ansible.builtin.import_role:
    name: k3prov.cluster.probe

- name: Stage the images and the weights
  ansible.builtin.import_tasks: work.yml
  vars:
    stage_alone: true

- name: Report what each host has
  k3prov.cluster.stage:
    step: report
    outcome: "{{ _weights_step.results[-1].outcome if _stage_pending.weights else omit }}"
    changed: "{{ _stage_pending.image and not _stage_pending.together and _image_step is changed }}"
  run_once: true
