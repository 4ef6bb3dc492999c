"""`stage`."""

from typing import Any

import click

from k3prov.cli import options


@click.command()
@options.common
@options.limit
@click.option("--verify", is_flag=True, help="Read every file of the weights again.")
@click.option("--upgrade", is_flag=True, help="Move to what the image's tag and the revision stand for now.")
def stage(**given: Any) -> None:
    """Bring the image and the weights to every host, and verify them."""
    options.run("stage", **given)


COMMANDS: tuple[click.Command, ...] = (stage,)
