---
- name: Stage four hosts
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Stage while the registry and the hub are up
      ansible.builtin.command:
        chdir: "{{ playbook_dir }}/../.."
        argv: ["{{ ansible_playbook_python }}", -m, tests.ops.stage.weights.scenario, "{{ scenario_folder }}"]
      register: staged
      changed_when: true

    - name: Check that each byte was downloaded once, and every host has verified weights
      vars:
        outcome: "{{ staged.stdout | from_json }}"
        reported: "{{ outcome.report.hosts }}"
      ansible.builtin.assert:
        that:
          - outcome.sent_bytes == outcome.model_bytes
          - reported.values() | map(attribute='weights.0.status') == ['verified'] * 4
          - reported.values() | map(attribute='copied_bytes') == [0] + [outcome.model_bytes] * 3
          - "'n3' in reported.n4.copied_from"
          - reported.values() | map(attribute='images') | map('dict2items') | map(attribute='0.value') == [outcome.digest] * 4
