"""`status`."""

from typing import Any

import click

from k3prov.cli import options


@click.command()
@options.common
def status(**given: Any) -> None:
    """Show each engine's state, uptime, restarts, load and drift."""
    options.run("status", **given)


COMMANDS: tuple[click.Command, ...] = (status,)
