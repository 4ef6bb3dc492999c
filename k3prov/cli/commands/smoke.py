"""The command `smoke`, and the options that `capacity` shares with it."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from k3prov.cli import options

if TYPE_CHECKING:
    from k3prov.report import Report

_PATHS = ("smoke_image", "ca_file", "baseline", "junit", "out")
_URL_ONLY = ("model", "max_model_len", "api_key_file")


def reject_empty(_: click.Context, parameter: click.Parameter, value: Any) -> Any:
    """An empty value, as from a shell variable that is not set, must not select the default."""
    if any(item is not None and not item.strip() for item in (value if parameter.multiple else [value])):
        raise click.BadParameter("it is empty.")
    return value


def _option(
    *names: str, metavar: str, help: str, multiple: bool = False
) -> Callable[[options.Command], options.Command]:
    # Values stay text here. The variable's own reader validates them, with or without an inventory.
    return click.option(*names, metavar=metavar, help=help, multiple=multiple, callback=reject_empty)


_GROUP_OPTIONS = (
    _option(
        "--group",
        metavar="NAME",
        multiple=True,
        help="Only text, vision, long_text, tool_calls, tool_choice, response_format or prefix_cache.",
    ),
    _option("--image", "smoke_image", metavar="FILE", help="Your own image for vision, with --expect."),
    _option("--expect", metavar="TEXT", help="Text that the image shows."),
    _option(
        "--share",
        metavar="SHARE",
        help="How much of max-model-len long_text fills.  [default: 0.5; for smoke, at most 128K tokens]",
    ),
    _option("--timeout", metavar="SECONDS", help="Time limit of one request.  [default: 3600]"),
    _option("--max-tokens", metavar="N", help="The longest reply, with its reasoning.  [default: 2048]"),
    _option("--retries", metavar="N", help="Retries of a tool call that is not valid.  [default: 2]"),
    _option("--ca-file", metavar="FILE", help="Certificates to trust, in place of the system's."),
    _option("--out", metavar="DIR", help="Write the report here, as JSON and as an HTML page."),
    _option("--junit", metavar="FILE", help="Write JUnit XML."),
)


def group_options(command: options.Command) -> options.Command:
    """The options of any command that runs the groups."""
    for option in reversed(_GROUP_OPTIONS):
        command = option(command)
    return command


def with_absolute_paths(params: dict[str, Any]) -> dict[str, Any]:
    """A flag's path starts at the current folder, where a variable's would start at the inventory's."""
    return params | {
        name: os.path.abspath(os.path.expanduser(params[name])) for name in _PATHS if params.get(name)
    }


@click.command()
@_option("--url", metavar="URL", help="Any OpenAI endpoint, such as http://HOST:8000/v1. Needs no inventory.")
@group_options
@_option("--baseline", metavar="OLD.json", help="Fail on a regression from this earlier report.")
@_option("--tolerance", metavar="SHARE", help="How much worse than the baseline may pass.  [default: 0.25]")
@_option("--model", metavar="NAME", help="Without an inventory: the model to test.  [default: the first]")
@_option(
    "--max-model-len", metavar="TOKENS", help="Without an inventory: the context, if the server hides it."
)
@_option("--api-key-file", metavar="FILE", help="Without an inventory: the key. Or set K3PROV_API_KEY.")
@options.common_with_optional_inventory
def smoke(**params: Any) -> None:
    """Test that the endpoint answers correctly: text, vision, long text, tools, JSON and the cache."""
    params = with_absolute_paths(params)
    if params["inventory"]:
        for name in _URL_ONLY:
            if params.pop(name):
                raise click.UsageError(
                    f"--{name.replace('_', '-')} is for --url alone: an inventory has its own."
                )
        options.run("smoke", **params)
    elif params["url"]:
        options.run_locally(lambda: _smoke_url(params), params["as_json"])
    else:
        raise click.UsageError("Give --inventory, or the --url of an endpoint.")


def _smoke_url(params: dict[str, Any]) -> "Report":
    from k3prov.cli.smoke_url import smoke_url

    return smoke_url(
        params,
        lambda step: click.echo(f"...  {step}", err=True),
        lambda warning: click.echo(f"warn {warning}", err=True),
    )


COMMANDS: tuple[click.Command, ...] = (smoke,)
