---
# With no hub, one host gets the weights from the other. Then both copies are cut short.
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
        hosts: {n1: {}, n2: {}}
    group_vars:
      all:
        lab_hosts: [podman, podman]
      vllm:
        k3prov_hardware: cpu
        k3prov_recipe: ${MOLECULE_PROJECT_DIRECTORY}/tests/lab/recipes/smollm2.yaml
        k3prov_strategy: multi_node_tp
        k3prov_image: localhost/k3prov-lab/standin:1
        cached_shard: /root/.cache/huggingface/hub/*/snapshots/*/model.safetensors
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
