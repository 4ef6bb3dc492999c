---
- name: Check that the role records what the hosts run
  hosts: n1
  gather_facts: false
  tasks:
    - name: Check that the report has each group, the GPUs and each rank's flags
      vars:
        document: "{{ (lookup('file', lookup('env', 'K3PROV_REPORT_FILE')) | from_json).document }}"
      ansible.builtin.assert:
        that:
          - document.groups.values() | map(attribute='status') == ['fail'] * 7
          - document.record.gpu_model == 'NVIDIA H200'
          - document.record.ranks | selectattr('argv', 'contains', '4096') | map(attribute='host') == ['n1', 'n2']
