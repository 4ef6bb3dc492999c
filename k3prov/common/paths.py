"""Where k3prov keeps things on a host. Released versions have written here, so these never move."""

SERVICES = ("lmcache", "vllm", "router")  # a recipe's feature may bring a helper of another name
PROXIES = ("router", "balancer", "gateway")  # in front of the engines, from the nearest on
# These are units of the host, with no container.
WATCHDOG, FIREWALL, PROXY_WATCHDOG, KEEPALIVED = "watchdog", "firewall", "proxy-watchdog", "keepalived"
REDIRECT = "redirect"
HOST_UNITS = (WATCHDOG, FIREWALL, PROXY_WATCHDOG, REDIRECT, KEEPALIVED)
# The services of the endpoint, which are part of no engine.
FRONT = (*PROXIES, PROXY_WATCHDOG, REDIRECT, KEEPALIVED)

CONFIG = "/etc/k3prov"
DEPLOYMENT_FILE = f"{CONFIG}/deployment.json"
SECRETS = f"{CONFIG}/secrets.env"
SECRET_FILES = f"{CONFIG}/private"  # secrets that are no part of an environment
# The files of k3prov_api_keys start so. No revision saves them, so no rollback brings back a key.
NAMED_KEYS = f"{SECRET_FILES}/named-keys."
INTERNAL_KEY_FILE = f"{NAMED_KEYS}env"  # for k3prov's own requests to this host's gateway
STATE_DIR = "/var/lib/k3prov"  # state files; the probe reads every NAME.json here
KEY_USAGE = f"{STATE_DIR}/gateway/usage.json"  # it names the keys' owners, so no recording has it
# Both are lines of JSON, as agent/events.py writes them. They name people, so no recording has them.
CHANGE_LOG = f"{STATE_DIR}/history/changes.jsonl"
RESTART_LOG = f"{STATE_DIR}/history/restarts.jsonl"
COMPILE_CACHE = "/var/cache/k3prov"
COMPILE_CACHE_RECORD = f"{STATE_DIR}/compile-caches.json"  # COPY_RECORD in agent/compile_cache
RUN_DIR = "/run/k3prov"
UNITS = "/etc/systemd/system"
EVICT_PROGRAM = f"{CONFIG}/vllm.d/evict_page_cache.py"  # it runs before a start, so no change needs a restart
HF_CACHE = "/root/.cache/huggingface"
IMEX_CHANNELS = "/dev/nvidia-caps-imex-channels"
NAMING_RULE = "/etc/udev/rules.d/60-rdma-persistent-naming.rules"
NAMING_RULE_MARK = "# Written by k3prov apply, and removed by down."  # without it, the file is the site's


def container(service: str) -> str:
    return f"k3prov-{service}"


def unit(service: str) -> str:
    return f"{container(service)}.service"


def unit_file(service: str) -> str:
    return f"{UNITS}/{unit(service)}"


def service_folder(service: str) -> str:
    return f"{CONFIG}/{service}.d"


def nft_rules(service: str) -> str:
    return f"{service_folder(service)}/rules.nft"


def service_of(unit_name: str) -> str:
    return unit_name.rpartition("/")[2].removeprefix("k3prov-").removesuffix(".service")


def cached_model(model: str) -> str:
    return f"{HF_CACHE}/hub/models--{model.replace('/', '--')}"
