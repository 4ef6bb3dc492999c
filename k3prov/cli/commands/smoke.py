"""`smoke`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
