"""Options that several commands take, and the two ways to run a command."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from k3prov.cli import complete

if TYPE_CHECKING:
    from k3prov.report import Report

Command = Callable[..., Any]

CHECK_ROLES = ("host", "nvidia", "rocm", "rdma", "container_runtime")

limit = click.option("--limit", "-l", metavar="PATTERN", help="Only these hosts.")
engine = click.option("--engine", "only_engine", metavar="NAME", help="Only this engine.")
dry_run = click.option("--check", is_flag=True, help="Show what would change, and change nothing.")
allow_outage = click.option("--allow-outage", is_flag=True, help="Stop an engine though no other serves.")
drain_timeout = click.option(
    "--drain-timeout", metavar="SECONDS", help="Wait this long for requests.  [default: 600]"
)
take_over = click.option("--take-over", is_flag=True, help="Take the lock from a run that was killed.")
message = click.option("--message", "-m", metavar="TEXT", help="Why, for `k3prov history`.")

_COMMON = (
    click.option("--strategy", metavar="NAME", help="Override k3prov_strategy."),
    click.option("--recipe", metavar="NAME_OR_PATH", help="Override k3prov_recipe."),
    click.option(
        "--extra-vars",
        "-e",
        multiple=True,
        metavar="VAR=VALUE",
        help="Override a variable; or JSON, or @FILE.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document."),
    click.option("--user", "-u", help="Connect as this user."),
    click.option("--become", "-b", is_flag=True, help="Use sudo on the hosts."),
    click.option("--ask-become-pass", "-K", is_flag=True, help="Ask for sudo's password."),
    click.option("--private-key", metavar="FILE", help="The SSH key."),
    click.option(
        "--vault-password-file", multiple=True, metavar="FILE", help="A file with the Vault's password."
    ),
    click.option("--ask-vault-pass", is_flag=True, help="Ask for the Vault's password."),
    click.option("--forks", "-f", type=click.IntRange(1), metavar="N", help="Hosts to work on at once."),
    click.option("--verbose", "-v", count=True, help="Show Ansible's own output. Repeat for more."),
)


def tags(*known: str) -> Callable[[Command], Command]:
    """--tags and --skip-tags. Ansible takes any tag, and would run nothing for a misspelt one."""

    def parse(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str:
        names = [name.strip() for value in values for name in value.split(",")]
        return ",".join(click.Choice(known).convert(name, parameter, context) for name in names)

    option = partial(click.option, multiple=True, metavar="LIST", callback=parse)
    only = option("--tags", "-t", help=f"Run only these parts: {', '.join(known)}.")
    return lambda command: only(option("--skip-tags", help="Leave out these parts.")(command))


def common(command: Command, *, needs_inventory: bool = True) -> Command:
    inventory = click.option(
        "--inventory",
        "-i",
        required=needs_inventory,
        multiple=True,
        metavar="NAME_OR_PATH",
        shell_complete=complete.inventories,
        help="A name in ./inventories/ or a shipped one, or the path of any Ansible inventory.",
    )
    for option in reversed((inventory, *_COMMON)):
        command = option(command)
    return command


def common_with_optional_inventory(command: Command) -> Command:
    """For a command that can also work without an inventory."""
    return common(command, needs_inventory=False)


def run(command: str, **params: Any) -> None:
    """Run the playbook of this name. An option named like a field of Options becomes its variable."""
    # Ansible takes far longer to import than --help may.
    from k3prov.cli.session import execute

    raise SystemExit(execute(command, **params))


def run_locally(work: "Callable[[], Report]", as_json: bool) -> None:
    """Run a command that touches no host."""
    from k3prov.cli.outcome import run_and_report

    raise SystemExit(run_and_report(work, as_json))
