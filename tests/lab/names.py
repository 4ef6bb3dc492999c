"""The names and paths that scenarios and tests rely on."""

import os
from pathlib import Path

# Images, by the short name that `up --images` takes.
STANDIN_IMAGE = "localhost/k3prov-lab/standin:1"
VLLM_IMAGE = "localhost/k3prov-lab/vllm:cpu"
ROUTER_IMAGE = "localhost/k3prov-lab/router:0.1.17"
GATEWAY_IMAGE = "localhost/k3prov-lab/gateway:1"
BALANCER_IMAGE = "localhost/k3prov-lab/balancer:1"
IMAGES = {"standin": STANDIN_IMAGE, "vllm": VLLM_IMAGE, "router": ROUTER_IMAGE, "gateway": GATEWAY_IMAGE}
IMAGES["balancer"] = BALANCER_IMAGE

# The container engines that each kind of host has.
KINDS = {"docker": ("docker",), "podman": ("podman",), "both": ("docker", "podman"), "none": ()}
MAX_HOSTS = 8
OPERATOR = "operator"

# Labs of different numbers run side by side, each with a subnet, a bridge and cgroups of its own.
NUMBER = int(os.environ.get("K3PROV_LAB_NUMBER") or 0)
INSTANCE = f"k3prov-lab-{NUMBER}" if NUMBER else "k3prov-lab"

# The hosts share one subnet with the machine. Host n1 has .11, n2 has .12, and so on.
PREFIX = f"10.213.{77 + NUMBER}"
SUBNET = f"{PREFIX}.0/24"
MACHINE_ADDRESS = f"{PREFIX}.1"
INTERFACE = "eth0"

# On hosts that were booted with the `vllm` image.
MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHARED_FOLDER = "/srv/lab-shared"
MODEL_PATH = "/srv/models/SmolLM2-135M-Instruct"
HF_CACHE = "/root/.cache/huggingface"
VLLM_ENV = "/opt/k3prov-lab/vllm"
VLLM_CONTAINER_ARGS = ("--volume", f"{VLLM_ENV}:{VLLM_ENV}:ro")

# On hosts that were booted with the vision model.
VISION_MODEL_ID = "HuggingFaceTB/SmolVLM-256M-Instruct"
VISION_MODEL_PATH = "/srv/models/SmolVLM-256M-Instruct"

# On the machine.
SOURCE = Path(__file__).resolve().parent
RECIPE = SOURCE / "recipes" / "smollm2.yaml"
VISION_RECIPE = SOURCE / "recipes" / "smolvlm.yaml"


def lab_dir() -> Path:
    """Return the folder for everything that is built or booted."""
    return Path(os.environ.get("K3PROV_LAB_DIR") or "/var/tmp/k3prov-lab").resolve()


def run_dir() -> Path:
    """Return the folder for the disks of this lab's hosts."""
    return lab_dir() / (f"run-{NUMBER}" if NUMBER else "run")
