"""The commands that start and stop engines."""

from typing import Any

import click

from k3prov.cli import options


@click.command()
@options.common
@options.engine
@click.option("--check", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--diff", is_flag=True, help="Show how each file changes.")
@click.option("--yes", "-y", is_flag=True, help="Restart a running engine without asking.")
@click.option("--out", metavar="DIR", help="Also save each host's files here. Recorded hosts: k3prov-out.")
def apply(**given: Any) -> None:
    """Check the hosts, launch, and wait for a real completion."""
    options.run("apply", **given)


@click.command()
@options.common
@options.engine
@click.option("--check", is_flag=True, help="Show what would be removed, and change nothing.")
@click.option("--yes", "-y", is_flag=True, hidden=True)
def down(**given: Any) -> None:
    """Stop and remove the services. Weights and images stay."""
    options.run("down", **given)


COMMANDS: tuple[click.Command, ...] = (apply, down)
