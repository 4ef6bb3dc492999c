---
- name: The role has copied the shard, and fails when no host has it whole
  hosts: vllm
  gather_facts: false
  tasks:
    - name: Shard is there, and is then cut short
      ansible.builtin.shell:
        cmd: grep -q stand-in {{ cached_shard }} && truncate --size -1 {{ cached_shard }}
      changed_when: true

    - name: Role fails
      block:
        - name: Role runs alone
          ansible.builtin.include_role:
            name: k3prov.cluster.weights
      rescue:
        - name: Failure is noted
          ansible.builtin.set_fact:
            role_failed: true

    - name: Shard is named
      vars:
        report: "{{ lookup('ansible.builtin.file', lookup('ansible.builtin.env', 'K3PROV_REPORT_FILE')) | from_json }}"
      ansible.builtin.assert:
        that:
          - role_failed | default(false)
          - "'model.safetensors in' in report.text and 'cut short' in report.text"
