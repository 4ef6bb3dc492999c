---
# One engine of the stand-in on two hosts. After each fault it must serve again with no command run.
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
        lab_hosts: [docker, podman]
      vllm:
        k3prov_hardware: cpu
        k3prov_recipe: ${MOLECULE_PROJECT_DIRECTORY}/tests/lab/recipes/smollm2.yaml
        k3prov_strategy: multi_node_tp
        k3prov_image: localhost/k3prov-lab/standin:1
        k3prov_ready_timeout: 300
        # Every load takes longer than the watchdog lets a serving engine stall.
        k3prov_extra_env: {STANDIN_LOAD_S: 15}
        k3prov_extra_args: [--max-num-seqs, 1]
        k3prov_watchdog_stall: 12
        k3prov_watchdog_interval: 2
        k3prov_watchdog_backoff: 0
scenario:
  test_sequence: [create, converge, verify, destroy]
