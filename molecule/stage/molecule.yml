---
# Four hosts get real vLLM's image from a registry, and SmolLM2 from one download.
# The registry and the hub then go away, and a host that got its weights from a peer serves.
ansible:
  env:
    K3PROV_REPORT_FILE: ""
  playbooks:
    create: ../lab/create.yml
    converge: converge.yml
    verify: verify.yml
    destroy: ../lab/destroy.yml
provisioner:
  inventory:
    group_vars:
      all:
        lab_hosts: [docker, podman, podman, podman]
        lab_images: [vllm]
        scenario_folder: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
