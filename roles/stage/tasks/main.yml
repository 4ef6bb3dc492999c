---
- name: Hosts are read
  ansible.builtin.import_role:
    name: k3prov.cluster.probe

- name: Hosts are staged
  ansible.builtin.import_tasks: work.yml
