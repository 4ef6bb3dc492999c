---
# The role pins an image that the hosts were given with no registry, and keeps it from a prune.
ansible:
  playbooks:
    create: ../lab/create.yml
    converge: converge.yml
    verify: verify.yml
    destroy: ../lab/destroy.yml
provisioner:
  inventory:
    hosts:
      vllm:
        hosts: {n1: {}, n2: {}}
    group_vars:
      all:
        lab_hosts: [podman, docker]
      vllm:
        k3prov_hardware: cpu
        k3prov_recipe: ${MOLECULE_PROJECT_DIRECTORY}/tests/lab/recipes/smollm2.yaml
        k3prov_strategy: multi_node_tp
        k3prov_image: localhost/k3prov-lab/standin:1
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
