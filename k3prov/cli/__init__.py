"""The command line. It finds the inventory, runs the command's playbook, and prints the report."""

from typing import Any

import click

from k3prov import __version__
from k3prov.cli.commands import capacity, deploy, export, hosts, init, maintenance, smoke
from k3prov.cli.commands import logs as _logs

# Programs may invoke these by name.
plan, check, record, prepare = hosts.plan, hosts.check, hosts.record, hosts.prepare
apply, down, status, logs = deploy.apply, deploy.down, _logs.status, _logs.logs


class _Commands(click.Group):
    """Prints a usage error as JSON too, where --json is given."""

    def invoke(self, ctx: click.Context) -> Any:
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if as_json:
                from k3prov.report import wrong_input

                click.echo(wrong_input(error.format_message()).as_json())
            raise


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="k3prov")
def main() -> None:
    """From GPU servers reached by SSH to a working Kimi K3 endpoint on vLLM.

    Try it with no GPU or SSH:  k3prov apply --inventory demo

    Exit codes: 0 done; 1 the cluster, plan or endpoint has a fault; 2 the input is wrong.
    """


for _module in (init, hosts, deploy, export, maintenance, smoke, capacity, _logs):
    for _command in _module.COMMANDS:
        main.add_command(_command)
