"""The command `export`."""

from typing import Any

import click

from k3prov.cli import options


@click.command()
@options.common_with_optional_inventory
@click.option(
    "--to",
    required=True,
    type=click.Choice(("slurm", "kubernetes"), case_sensitive=False),
    help="The scheduler to write files for.",
)
@click.option("--out", required=True, metavar="DIR", help="The folder for the files.")
@click.option(
    "--nodes",
    type=click.IntRange(1),
    metavar="N",
    help="In place of an inventory, with -e k3prov_hardware=NAME.",
)
@click.option("--offline", is_flag=True, help="Ignore the hosts' recordings. Needs k3prov_hardware.")
def export(**params: Any) -> None:
    """Write the plan as files for Slurm or Kubernetes. Starts nothing."""
    if bool(params["inventory"]) == bool(params["nodes"]):
        raise click.UsageError("Give either --inventory or --nodes.")
    options.run("export", **params)


COMMANDS: tuple[click.Command, ...] = (export,)
