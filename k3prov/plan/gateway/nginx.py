"""The gateway's configuration. The keys and the certificate are in files that only root can read."""

from typing import NamedTuple

from k3prov.common import paths
from k3prov.common.addresses import LOOPBACK
from k3prov.common.templates import render
from k3prov.inventory.api_keys import INTERNAL_OWNER, SHARED_OWNER
from k3prov.inventory.values import PATH_SEGMENT
from k3prov.plan.gateway import GATEWAY, keys
from k3prov.plan.gateway.keys import KEY_FILE as KEY_FILE
from k3prov.plan.gateway.keys import key_file as key_file

IMAGE = "docker.io/library/nginx:1.30.6-alpine"
CONFIG = "nginx.conf"
CONFIG_FILE = f"{paths.service_folder(GATEWAY)}/{CONFIG}"
OWN_METRICS = f"/{GATEWAY}/metrics"
# The certificate and its key share a file, so that nginx never finds one new and the other old.
TLS_FILE = f"{paths.SECRET_FILES}/gateway.pem"

_MONITORING_ROUTES = ("/health", "/ping", "/readiness", "/liveness", "/version", "/load", "/metrics")
# Each includes the paths below it. Any other, such as /sleep or /add_worker, is refused.
ROUTES = (
    *("/v1", "/v2", "/inference", "/cohere", "/invocations", "/generative_scoring"),
    *("/pooling", "/classify", "/score", "/rerank", "/tokenize", "/detokenize", "/tokenizer_info"),
    *_MONITORING_ROUTES,
)
_BLOCKED_ROUTES = ("/v1/load_lora_adapter", "/v1/unload_lora_adapter")


class Gateway(NamedTuple):
    listen: tuple[str, ...]  # ADDRESS:PORT, as are `upstream` and the values of `metrics`
    upstream: str
    metrics: dict[str, str]  # by the gateway's path, the server whose /metrics it gives
    has_key: bool
    tls: bool
    routes: tuple[str, ...]  # the user's, beside ROUTES
    max_body_mib: int
    request_seconds: int
    has_shared_key: bool = True  # k3prov_api_key, which the engines ask for too
    own_addresses: tuple[str, ...] = (LOOPBACK, "::1")  # from which k3prov's own key works


def config(gateway: Gateway, template: str | None = None) -> str:
    def alternatives(routes: tuple[str, ...]) -> str:
        return "|".join(route.replace(".", r"\.") for route in routes)

    return render(
        CONFIG,
        template,
        **gateway._asdict(),
        extra_routes=alternatives(gateway.routes),
        blocked_routes=alternatives(_BLOCKED_ROUTES),
        standard_routes=alternatives(ROUTES),
        monitoring_routes=alternatives(_MONITORING_ROUTES),
        own_metrics=OWN_METRICS,
        rest_of_path=rf"(?:{PATH_SEGMENT})*/?(?:\?|$)",
        key_file=KEY_FILE,
        engine_key_file=keys.ENGINE_KEY_FILE,
        owners_file=keys.OWNERS_FILE,
        limits_file=keys.LIMITS_FILE,
        shared_owner=SHARED_OWNER,
        internal_owner=INTERNAL_OWNER,
        tls_file=TLS_FILE,
    )
