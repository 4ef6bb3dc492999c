"""The commands that read logs."""

from typing import Any

import click

from k3prov.cli import options


@click.command()
@options.common
@options.limit
@click.option("--lines", "-n", metavar="N", help="Lines from each service.  [default: 100]")
def logs(**given: Any) -> None:
    """Show the end of every service's log, merged by time."""
    options.run("logs", **given)


COMMANDS: tuple[click.Command, ...] = (logs,)
