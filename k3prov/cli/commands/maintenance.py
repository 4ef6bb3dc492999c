"""The commands that take engines out of service, and bring them back."""

from typing import Any

import click

from k3prov.cli import options

_hosts = click.option(
    "--limit", "-l", "only_hosts", metavar="PATTERN", help="These hosts, and so their engines."
)


@click.command()
@options.common
@options.engine
@_hosts
@click.option("--reason", metavar="TEXT", help="Why, for `k3prov status` and `k3prov history`.")
@options.dry_run
@click.option("--yes", "-y", is_flag=True, help="Drain the last serving engine without asking.")
@options.allow_outage
@options.drain_timeout
@options.take_over
def drain(**params: Any) -> None:
    """Finish an engine's requests, stop it, and keep it out until resume."""
    options.run("drain", **params)


@click.command()
@options.common
@options.engine
@_hosts
@options.dry_run
@click.option("--yes", "-y", is_flag=True, help="Restart an engine that still runs without asking.")
@options.take_over
@options.message
def resume(**params: Any) -> None:
    """Check drained hosts, and launch their engines. By default, all of them."""
    options.run("resume", **params)


COMMANDS: tuple[click.Command, ...] = (drain, resume)
