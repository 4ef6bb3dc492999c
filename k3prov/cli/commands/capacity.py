"""The command `capacity`."""

from typing import Any

import click

from k3prov.cli import options
from k3prov.cli.commands.smoke import group_options, with_absolute_paths


@click.command()
@options.common
@click.option(
    "--max-model-len", "lengths", multiple=True, metavar="LIST", help="The lengths, as in 32K,128K,1M."
)
@click.option("--workload", metavar="NAME", help="random prompts, or chat conversations.  [default: random]")
@click.option("--turns", metavar="N", help="Turns of each chat conversation.  [default: 6]")
@click.option("--ttft", metavar="TIME", help="Name the highest load with this p99 first token, as in 2s.")
@click.option("--tpot", metavar="TIME", help="The same for the p99 time per output token, as in 50ms.")
@click.option(
    "--concurrency",
    metavar="LIST",
    help="Requests at once, as in 1,4,16.  [default: until the cache is full]",
)
@click.option("--input-len", metavar="N|N%", help="Prompt tokens, or a share of the length.  [default: 25%]")
@click.option("--output-len", metavar="N", help="Output tokens a request.  [default: 256]")
@click.option("--rounds", metavar="N", help="A step sends N times its concurrency.  [default: 3]")
@click.option("--load-timeout", metavar="SECONDS", help="Time limit of one load step.  [default: 3600]")
@group_options
@click.option("--fresh", is_flag=True, help="Discard an interrupted run's measurements.")
@click.option("--check", is_flag=True, help="Show the plan's estimates, and change nothing.")
@click.option("--take-over", is_flag=True, help="Take the lock from a run that was killed.")
@click.option("--yes", "-y", is_flag=True, help="Interrupt a running service without asking.")
def capacity(**params: Any) -> None:
    """Launch at each max-model-len, measure it, and restore the original deployment."""
    # The trailing comma keeps an empty value from selecting the default lengths.
    lengths = ",".join((*params["lengths"], "")) if params["lengths"] else None
    options.run("capacity", **with_absolute_paths(params | {"lengths": lengths}))


COMMANDS: tuple[click.Command, ...] = (capacity,)
