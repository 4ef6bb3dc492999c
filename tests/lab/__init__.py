"""Test hosts with real sshd, systemd and container engines. See docs/internals/lab.md."""

from .cluster import Lab, running
from .environments import vision_model
from .host import Host
from .names import (
    BALANCER_IMAGE,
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
    VISION_MODEL_ID,
    VISION_MODEL_PATH,
    VISION_RECIPE,
    VLLM_CONTAINER_ARGS,
    VLLM_ENV,
    VLLM_IMAGE,
)
from .programs import unavailable
from .shell import LabError

__all__ = [
    "BALANCER_IMAGE",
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
    "VISION_MODEL_ID",
    "VISION_MODEL_PATH",
    "VISION_RECIPE",
    "VLLM_CONTAINER_ARGS",
    "VLLM_ENV",
    "VLLM_IMAGE",
    "Host",
    "Lab",
    "LabError",
    "running",
    "unavailable",
    "vision_model",
]
