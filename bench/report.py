"""Writes tables and charts beside the results, and tables into a page of the manual."""

import re
from collections.abc import Mapping
from pathlib import Path

from bench.charts import draw_charts
from bench.results import Results
from bench.tables import tables

_SLOT = re.compile(r"(<!-- bench: ([\w-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)


def write_report(results: Results, folder: Path, page: Path | None) -> str:
    """Returns all the tables. With no `page` to put them in, they go into a file of their own."""
    made = tables(results)
    everything = "\n\n".join(f"## {name}\n\n{table}" for name, table in made.items())
    draw_charts(results, folder)
    if page:
        page.write_text(splice(page.read_text(), made))
    else:
        (folder / "tables.md").write_text(everything + "\n")
    return everything


def splice(page: str, made: Mapping[str, str]) -> str:
    """Replaces what stands between `<!-- bench: NAME -->` and `<!-- /bench -->`."""
    return _SLOT.sub(lambda slot: f"{slot[1]}\n{made[slot[2]]}\n\n{slot[3]}", page)
