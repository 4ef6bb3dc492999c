"""Putting a plan's files on made-up hosts, as an apply would have left them."""

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.ops.deploy.diff import HostTarget
from k3prov.render.files import host_files
from tests.support import cluster_of


def deploy(hosts, groups=None, **settings):
    cluster = cluster_of(hosts, groups, **settings)
    for name, made in hosts.items():
        services = cluster.services(name)
        files = host_files(cluster, name)
        made.files |= files
        set_units(made, **dict.fromkeys(HostTarget(files).services, "active"))
        ports = [port for service in services.values() for port in service.ports]
        made.answers(manifest.LISTENERS, "".join(f"LISTEN 0 5 *:{port} *:*\n" for port in ports))
    return hosts


def set_units(made, enabled="enabled", disabled=(), **states):
    blocks = [
        f"Id={paths.unit(name)}\nActiveState={state}\n"
        f"UnitFileState={'disabled' if name in disabled else enabled}\n"
        f"ExecMainStatus={int(state == 'failed')}\nExecMainStartTimestampMonotonic=100\n"
        for name, state in states.items()
    ]
    made.answers(manifest.UNITS, "\n".join(blocks))
