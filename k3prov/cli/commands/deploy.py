"""The commands that start and stop engines."""

import sys
from typing import Any

import click

from k3prov.cli import options

_ROLLOUT_OPTIONS = (
    options.engine,
    options.dry_run,
    click.option("--diff", is_flag=True, help="Show how each file changes."),
    click.option("--yes", "-y", is_flag=True, help="Restart a serving engine without asking."),
    options.allow_outage,
    options.drain_timeout,
    options.take_over,
    options.message,
)


def _rollout_options(command: options.Command) -> options.Command:
    for option in reversed(_ROLLOUT_OPTIONS):
        command = option(command)
    return options.common(command)


@click.command()
@_rollout_options
@options.tags("preflight", *options.CHECK_ROLES, "stage", "launch")
@click.option("--upgrade", is_flag=True, help="Look up the image's tag and the weights' branch again.")
@click.option("--canary", metavar="N", help="Change N engines, and stop. The next apply goes on.")
@click.option("--use-spares", is_flag=True, help="Put healthy spares in place of dead or drained hosts.")
@click.option("--no-rollback", is_flag=True, help="Do not roll back a launch that fails.")
@click.option("--out", metavar="DIR", help="Also save each host's files here. Recorded hosts: k3prov-out.")
def apply(**params: Any) -> None:
    """Check the hosts, stage, launch, and wait for a real completion."""
    options.run("apply", **params)


@click.command()
@_rollout_options
def restart(**params: Any) -> None:
    """Restart the engines, one at a time."""
    options.run("restart", **params)


@click.command()
@_rollout_options
def rollback(**params: Any) -> None:
    """Roll back to the last good launch, or to the one before if that is running."""
    options.run("rollback", **params)


@click.command()
@options.common
@options.engine
@click.option("--check", is_flag=True, help="Show what would be removed, and change nothing.")
@click.option("--purge", is_flag=True, help="Also remove all else of k3prov's, except the weights.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even on a terminal.")
@options.allow_outage
@options.drain_timeout
@options.message
def down(**params: Any) -> None:
    """Stop and remove the services. Weights stay, and without --purge so do images."""
    options.run("down", **params, confirm=sys.stdin.isatty() and not params["as_json"])


COMMANDS: tuple[click.Command, ...] = (apply, restart, rollback, down)
