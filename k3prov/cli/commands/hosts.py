"""The commands that work on hosts, and start or stop no engine."""

from typing import Any

import click

from k3prov.cli import options


@click.command()
@options.common
@click.option("--offline", is_flag=True, help="Touch no host. Needs k3prov_hardware.")
@click.option("--compare", is_flag=True, help="Show every layout that the hosts allow, and how each fits.")
@click.option("--shell", is_flag=True, help="Print each host's container command, ready to paste.")
def plan(**params: Any) -> None:
    """Show each host's launch, and whether the model fits."""
    if params["compare"] and params["shell"]:
        raise click.UsageError("Choose one of --compare and --shell.")
    options.run("plan", **params)


@click.command()
@options.common
@options.limit
@options.tags("preflight", *options.CHECK_ROLES)
@click.option("--deep", is_flag=True, help="Also measure the fabric. Refused while an engine runs.")
def check(**params: Any) -> None:
    """Run preflight checks on the hosts. Changes nothing."""
    if params["deep"] and (params["tags"] or params["skip_tags"]):
        raise click.UsageError("--deep needs every check, so it takes no tags.")
    options.run("check", **params)


@click.command()
@options.common
@options.limit
@click.option("--out", required=True, metavar="DIR", help="The folder for HOST.json and hosts.yml.")
@click.option("--scrub", is_flag=True, help="Replace names, addresses, serials and UUIDs.")
def record(**params: Any) -> None:
    """Save what check reads, to replay it without the hosts."""
    options.run("record", **params)


@click.command()
@options.common
@options.limit
@options.tags(*options.CHECK_ROLES)
@click.option("--drivers", is_flag=True, help="Also install the GPU driver and its related packages.")
@click.option("--reboot", is_flag=True, help="Reboot the hosts that need it.")
@click.option("--rolling", is_flag=True, help="Drain, repair and resume serving engines, one at a time.")
@click.option("--engine", "only_engine", metavar="NAME", help="With --rolling, only this engine.")
@click.option("--allow-outage", is_flag=True, help="Stop the last engine, or reboot the only router.")
@options.drain_timeout
@options.take_over
@click.option("--check", is_flag=True, help="List the repairs, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
def prepare(**params: Any) -> None:
    """Install what check found missing."""
    if params["only_engine"] and not params["rolling"]:
        raise click.UsageError("--engine needs --rolling. Without it, choose hosts with --limit.")
    options.run("prepare", **params)


@click.command()
@options.common
@options.limit
@click.option("--verify", is_flag=True, help="Verify every file of the weights again.")
@click.option("--upgrade", is_flag=True, help="Look up the image's tag and the weights' branch again.")
def stage(**params: Any) -> None:
    """Copy the image and the weights to every host, and verify them."""
    options.run("stage", **params)


@click.command()
@options.common
@options.limit
@click.option("--check", is_flag=True, help="Show what k3prov holds, and remove nothing.")
@click.option("--yes", "-y", is_flag=True, help="Remove without asking.")
def prune(**params: Any) -> None:
    """Remove the staged weights, images and caches that no launch or rollback needs."""
    options.run("prune", **params)


COMMANDS: tuple[click.Command, ...] = (plan, check, record, prepare, stage, prune)
