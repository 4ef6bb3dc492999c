---
# An NVL72 rack as eight TP8 engines behind a router, and two spare trays.
# Put in your own hosts: 192.0.2.0/24 is for examples, and k3prov will not connect to it.
all:
  vars:
    ansible_become: true
    k3prov_hardware: gb300
    # The checkpoint's folder on each host. Without it, vLLM downloads into root's Hugging Face cache.
    # k3prov_model_path: /models/Kimi-K3
    # k3prov_api_keys: {team: "{{ vault_team_key }}"}

# Each two trays make an engine, and the first is its head. The router runs on tray-01.
vllm:
  vars:
    k3prov_replicas: 8
  hosts:
    tray-01: {ansible_host: 192.0.2.1}
    tray-02: {ansible_host: 192.0.2.2}
    tray-03: {ansible_host: 192.0.2.3}
    tray-04: {ansible_host: 192.0.2.4}
    tray-05: {ansible_host: 192.0.2.5}
    tray-06: {ansible_host: 192.0.2.6}
    tray-07: {ansible_host: 192.0.2.7}
    tray-08: {ansible_host: 192.0.2.8}
    tray-09: {ansible_host: 192.0.2.9}
    tray-10: {ansible_host: 192.0.2.10}
    tray-11: {ansible_host: 192.0.2.11}
    tray-12: {ansible_host: 192.0.2.12}
    tray-13: {ansible_host: 192.0.2.13}
    tray-14: {ansible_host: 192.0.2.14}
    tray-15: {ansible_host: 192.0.2.15}
    tray-16: {ansible_host: 192.0.2.16}

# Checked like the others, and idle.
spare:
  hosts:
    tray-17: {ansible_host: 192.0.2.17}
    tray-18: {ansible_host: 192.0.2.18}
