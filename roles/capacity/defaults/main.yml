---
# Halves the time of a task. As a default, it yields to the inventory where sudo needs a terminal.
ansible_pipelining: true # noqa: var-naming[no-role-prefix]
