---
# One node of 8 MI355X, as TP8.
# Put in your own hosts: 192.0.2.0/24 is for examples, and k3prov will not connect to it.
all:
  vars:
    ansible_become: true
    k3prov_hardware: mi355x
    # The checkpoint's folder on each host. Without it, vLLM downloads into root's Hugging Face cache.
    # k3prov_model_path: /models/Kimi-K3
    # k3prov_api_keys: {team: "{{ vault_team_key }}"}

vllm:
  hosts:
    node-1: {ansible_host: 192.0.2.1}
