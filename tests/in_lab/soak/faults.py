"""What goes wrong on the host of an engine that serves. Each returns once the engine is seen to be down."""

from k3prov.common import paths
from tests.in_lab import recovering


def kill_the_engine(host):
    recovering.signal(host, "KILL")


def freeze_the_engine(host):
    recovering.signal(host, "STOP")


def kill_it_and_its_watchdog(host):
    host.run("systemctl stop k3prov-watchdog")
    recovering.signal(host, "KILL")


def reboot(host):
    recovering.reboot(host)


def truncate_the_state(host):
    host.run(f"truncate -s 30 {paths.DEPLOYMENT_FILE} {paths.STATE_DIR}/watchdog.json")


FAULTS = (
    kill_the_engine,
    kill_the_engine,
    freeze_the_engine,
    kill_it_and_its_watchdog,
    reboot,
    truncate_the_state,
)
