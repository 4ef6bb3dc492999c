"""The commands that inspect a deployment."""

from typing import TYPE_CHECKING, Any

import click

from k3prov.cli import options
from k3prov.cli.commands.smoke import reject_empty

if TYPE_CHECKING:
    from k3prov.report import Report

# Each host holds a fork for as long as it is followed. Ansible starts no more than there are hosts.
_FORKS_TO_FOLLOW = 1000

_since = click.option(
    "--since", metavar="TIME", callback=reject_empty, help="From then on: 10m, 2h, today or 2026-03-01 14:30."
)


class _Logs(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """-f is Ansible's forks before a number, and tail's follow otherwise."""
        pairs = zip(args, [*args[1:], ""], strict=False)
        return super().parse_args(ctx, ["--follow" if a == "-f" and not b.isdigit() else a for a, b in pairs])


@click.command(cls=_Logs)
@options.common
@options.limit
@options.engine
@click.option(
    "--service",
    multiple=True,
    metavar="NAME",
    callback=reject_empty,
    help="Only this service, such as vllm, router or watchdog. Repeat it for more.",
)
@_since
@click.option(
    "--lines", "-n", metavar="N", help="Lines from each service.  [default: 100; with --since, all]"
)
@click.option("--probes", is_flag=True, help="Also show k3prov's own health checks and test prompts.")
@click.option("--follow", is_flag=True, help="Keep printing until Ctrl-C. So does -f without a number.")
def logs(**params: Any) -> None:
    """Show the end of every service's log, merged by time."""
    if params["follow"] and params["as_json"]:
        raise click.UsageError("--json prints one document, so it cannot follow.")
    if params["follow"]:
        params["forks"] = params["forks"] or _FORKS_TO_FOLLOW
    options.run("logs", **params | {"service": " ".join(params["service"])})


@click.command()
@options.common
@_since
@click.option("--lines", "-n", metavar="N", help="The latest N entries.  [default: 100; with --since, all]")
def history(**params: Any) -> None:
    """List who changed what, when and why, and the watchdog's restarts."""
    options.run("history", **params)


@click.command()
@options.common_with_optional_inventory
@options.limit
@click.option(
    "--log",
    "files",
    multiple=True,
    metavar="[HOST=]FILE",
    type=click.Path(allow_dash=True, readable=False),
    help="Read this log, folder or - instead of the hosts. Repeat it for each rank.",
)
@click.argument("more", nargs=-1, metavar="[FILE]...", type=click.Path(allow_dash=True, readable=False))
def diagnose(files: tuple[str, ...], more: tuple[str, ...], **params: Any) -> None:
    """Find the root cause of a failure, and its host."""
    if not (files or more):
        if not params["inventory"]:
            raise click.UsageError("Give --inventory to read the hosts' logs, or --log FILE.")
        options.run("diagnose", **params)
    if params["limit"] is not None:
        raise click.UsageError("--limit picks hosts of an inventory, and --log reads none.")
    options.run_locally(lambda: _diagnose_files([*files, *more]), params["as_json"])


def _diagnose_files(names: list[str]) -> "Report":
    from k3prov.common.text import count
    from k3prov.ops.diagnose.files import read_logs
    from k3prov.ops.diagnose.root_cause import diagnose_logs
    from k3prov.report.diagnosis import diagnosis_report

    logs, remarks = read_logs(names)
    return diagnosis_report(diagnose_logs(logs, remarks), count(len(logs), "log"))


@click.command()
@options.common
def status(**params: Any) -> None:
    """Show each engine's state, uptime, restarts, load and drift."""
    options.run("status", **params)


COMMANDS: tuple[click.Command, ...] = (status, logs, history, diagnose)
