"""`capacity`."""

from typing import Any

import click

from k3prov.cli import options
from k3prov.cli.commands.smoke import absolute, acceptance


@click.command()
@options.common
@click.option(
    "--max-model-len", "lengths", multiple=True, metavar="LIST", help="The lengths, as in 32K,128K,1M."
)
@click.option(
    "--concurrency",
    metavar="LIST",
    help="Requests at once, as in 1,4,16.  [default: until the cache is full]",
)
@click.option(
    "--input-len", metavar="N|N%", help="A prompt's tokens, or share of the length.  [default: 25%]"
)
@click.option("--output-len", metavar="N", help="An answer's tokens.  [default: 256]")
@click.option("--rounds", metavar="N", help="A step sends N times its concurrency.  [default: 3]")
@click.option("--load-timeout", metavar="SECONDS", help="For one step of the load.  [default: 3600]")
@acceptance
@click.option("--fresh", is_flag=True, help="Forget what an interrupted run has measured.")
@click.option("--check", is_flag=True, help="Show the plan's estimates, and change nothing.")
@click.option("--take-over", is_flag=True, help="Take the lock from a run that was killed.")
@click.option("--yes", "-y", is_flag=True, help="Interrupt a running service without asking.")
def capacity(**given: Any) -> None:
    """Launch at each max-model-len, measure it, and put the original deployment back."""
    # Commas alone stand for an empty value, which must not come to mean the usual lengths.
    lengths = ",".join((*given["lengths"], "")) if given["lengths"] else None
    options.run("capacity", **absolute(given | {"lengths": lengths}))


COMMANDS: tuple[click.Command, ...] = (capacity,)
