---
# A host with no engine has a compile cache, a file of the user's beside it, and the user's weights.
ansible:
  playbooks:
    create: ../lab/create.yml
    prepare: prepare.yml
    converge: converge.yml
    verify: verify.yml
    destroy: ../lab/destroy.yml
provisioner:
  inventory:
    hosts:
      vllm:
        hosts: {n1: {}}
    group_vars:
      all:
        lab_hosts: [podman]
      vllm:
        k3prov_hardware: cpu
        k3prov_recipe: ${MOLECULE_PROJECT_DIRECTORY}/tests/lab/recipes/smollm2.yaml
        k3prov_image: localhost/k3prov-lab/standin:1
        k3prov_yes: true
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
