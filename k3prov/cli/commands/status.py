"""`status`."""

from typing import Any

import click

from k3prov.cli import options


@click.command()
@options.common
def status(**given: Any) -> None:
    """Show what runs, and whether it completes a prompt."""
    options.run("status", **given)


COMMANDS: tuple[click.Command, ...] = (status,)
