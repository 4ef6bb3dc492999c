---
ansible:
  playbooks:
    converge: converge.yml
    create: ../lab/create.yml
    destroy: ../lab/destroy.yml
