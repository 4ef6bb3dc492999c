---
preflight_findings: "{{ _preflight_verdict.findings }}"
