---
# Two nodes of 8 H200 as TP8 x PP2, which leaves far more KV cache than TP16.
# Put in your own hosts: 192.0.2.0/24 is for examples, and k3prov will not connect to it.
all:
  vars:
    ansible_become: true
    k3prov_hardware: h200
    k3prov_recipe: kimi-k3-stable
    k3prov_strategy: tp_pp
    # The checkpoint's folder on each host. Without it, vLLM downloads into root's Hugging Face cache.
    # k3prov_model_path: /models/Kimi-K3
    # k3prov_api_keys: {team: "{{ vault_team_key }}"}

vllm:
  hosts:
    node-1: {ansible_host: 192.0.2.1}
    node-2: {ansible_host: 192.0.2.2}
