---
- name: Facts are current
  ansible.builtin.import_role:
    name: k3prov.cluster.probe
    tasks_from: again
