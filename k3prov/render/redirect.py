"""The unit that gives k3prov_port's new connections to a router that listens on another port."""

from k3prov.common import paths
from k3prov.common.templates import render
from k3prov.plan.cluster import Cluster

TABLE = "inet k3prov_redirect"
RULES_FILE = paths.nft_rules(paths.REDIRECT)


def redirect_files(cluster: Cluster, host: str) -> dict[str, str]:
    """By path. Empty where the router listens on the endpoint's port itself."""
    router = cluster.services(host).get("router")
    if not (router and router.redirect):
        return {}
    return {
        RULES_FILE: render("rules.nft", table=TABLE, closed=(), redirect=router.redirect),
        paths.unit_file(paths.REDIRECT): render(
            "redirect.service", table=TABLE, rules=RULES_FILE, port=router.ports[0]
        ),
    }
