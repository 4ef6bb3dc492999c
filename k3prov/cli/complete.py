"""What the shell offers at a tab. Nothing is imported before it asks."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def shipped(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    from k3prov.cli.scaffold import shipped_inventories

    return [name for name in shipped_inventories() if name.startswith(begun)]


def inventories(context: click.Context, parameter: click.Parameter, begun: str) -> list["CompletionItem"]:
    """Names while one fits, and then paths."""
    from pathlib import Path

    from click.shell_completion import CompletionItem

    own = [path.name if path.is_dir() else path.stem for path in Path("inventories").glob("[!.]*")]
    names = sorted({*shipped(context, parameter, begun), *(name for name in own if name.startswith(begun))})
    return [CompletionItem(name) for name in names] or [CompletionItem(begun, type="file")]
