"""How the group commands end: tables, notes and the report's path."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

from rtmmn.output.report import shown


def print_results(tables: Mapping[str, Any], notes: Iterable[str], folder: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for title, columns in tables.items():
        cells = {name: [shown(value) for value in columns[name]] for name in columns}
        # Headers wrap between words; a name or a number is never broken.
        headers = [Column(name, width=_widest(name, texts)) for name, texts in cells.items()]
        table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
        for row in zip(*cells.values(), strict=True):
            table.add_row(*row)
        console.print(title, table, crop=False)
    for note in notes:
        click.echo(f"Note: {note}", err=True)
    click.echo(f"Report: {folder / 'report.html'}")


def _widest(header: str, texts: list[str]) -> int:
    return max(map(len, [*header.split(), *texts]), default=1)
