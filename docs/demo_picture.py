"""Runs `machine-approver demo` and draws its output as docs/demo.svg."""

import os
import subprocess
import sys
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.text import Text

WIDTH = 80
# rich's own template loads a font from another host.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px; }}
.{unique_id}-title {{ font-family: sans-serif; font-size: 18px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def main() -> None:
    # Colours, but one line for each finished step instead of moving bars.
    terminal = {"FORCE_COLOR": "1", "TTY_INTERACTIVE": "0", "TERM": "xterm", "COLUMNS": str(WIDTH)}
    demo = subprocess.run(
        [sys.executable, "-m", "approver", "demo"],
        env=os.environ | terminal,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    console = Console(record=True, width=WIDTH, file=StringIO())
    console.print(Text.from_ansi(f"$ machine-approver demo\n{demo.stdout.rstrip()}"))
    picture = Path(__file__).with_name("demo.svg")
    console.save_svg(str(picture), title="machine-approver", code_format=TEMPLATE, unique_id="demo")


if __name__ == "__main__":
    main()
