"""Runs in the image, and has its vLLM parse each command on standard input. Nothing is launched.

The last line of output is MARK and a JSON list: for each command, why it was refused, or null.
"""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

MARK = "k3prov-flags "


def serve_command() -> tuple[Any, Any]:
    # With no GPU in sight vLLM cannot work out its defaults. `vllm bench` takes the same way out.
    with suppress(ImportError):
        platforms: Any = import_module("vllm.platforms")
        if platforms.current_platform.is_unspecified():
            platforms.current_platform = import_module("vllm.platforms.cpu").CpuPlatform()
    try:
        utilities = import_module("vllm.utils.argparse_utils")
    except ImportError:
        utilities = import_module("vllm.utils")
    (command,) = import_module("vllm.entrypoints.cli.serve").cmd_init()
    parser = utilities.FlexibleArgumentParser(prog="vllm")
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    return parser, command


def refusal(parser: Any, command: Any, argv: list[str]) -> str | None:
    """Any other exception is no verdict on the flags, and ends the program."""
    sys.argv = argv
    try:
        command.validate(parser.parse_args(argv[1:]))
    except (Refused, ValueError, TypeError, KeyError, argparse.ArgumentTypeError) as error:
        return str(error) or type(error).__name__
    except SystemExit:
        return "it exits at once with these flags, as with --help"
    return None


class Refused(BaseException):
    """Passes through the parser's own handlers, as the exit that it stands for would."""


def _refuse(_: Any, message: str) -> NoReturn:
    raise Refused(message)


def main() -> None:
    commands = json.load(sys.stdin)
    setattr(argparse.ArgumentParser, "error", _refuse)  # noqa: B010
    parser, command = serve_command()
    print(f"\n{MARK}{json.dumps([refusal(parser, command, argv) for argv in commands])}", flush=True)


if __name__ == "__main__":
    main()
