"""Tells k3prov's own probes from clients' requests in an engine's access log."""

import re

# Behind a proxy, a client's request has the same address and path as a probe. The engine logs the query.
PROBE_QUERY = "?k3prov=probe"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# HAProxy's health check is known by its HTTP/1.0. It answers a client's /health itself.
_PASSED_PROBE = re.compile(
    rf' - "(?:(?:GET|POST) /[\w/]+{re.escape(PROBE_QUERY)} HTTP/1\.1|GET /health HTTP/1\.0)" 200(?: OK)?\s*$'
)


def is_passed_probe(line: str) -> bool:
    return bool(_PASSED_PROBE.search(_COLOUR.sub("", line)))
