---
- name: Launch the engine
  ansible.builtin.import_playbook: ../../playbooks/apply.yml
