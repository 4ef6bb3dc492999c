"""Test hosts with real sshd, systemd and container engines. See docs/lab.md."""

from .cluster import Lab, running
from .host import Host
from .names import (
    GATEWAY_IMAGE,
    HF_CACHE,
    INTERFACE,
    MACHINE_ADDRESS,
    MODEL_ID,
    MODEL_PATH,
    OPERATOR,
    PREFIX,
    RECIPE,
    ROUTER_IMAGE,
    STANDIN_IMAGE,
    SUBNET,
    VLLM_CONTAINER_ARGS,
    VLLM_ENV,
    VLLM_IMAGE,
)
from .programs import unavailable
from .shell import LabError

__all__ = [
    "GATEWAY_IMAGE",
    "HF_CACHE",
    "INTERFACE",
    "MACHINE_ADDRESS",
    "MODEL_ID",
    "MODEL_PATH",
    "OPERATOR",
    "PREFIX",
    "RECIPE",
    "ROUTER_IMAGE",
    "STANDIN_IMAGE",
    "SUBNET",
    "VLLM_CONTAINER_ARGS",
    "VLLM_ENV",
    "VLLM_IMAGE",
    "Host",
    "Lab",
    "LabError",
    "running",
    "unavailable",
]
