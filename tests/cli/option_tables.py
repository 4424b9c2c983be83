"""Copies the option tables from --help into docs/command.md. After changing an option, run:

    SEKALI=build/src/cli/sekali python3 tests/cli/option_tables.py
"""

import os
import re
import subprocess
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "command.md"


def help_text(*args):
    return subprocess.check_output([os.environ["SEKALI"], *args, "--help"], text=True)


def section(text, heading):
    """The rows under a heading of a help, as (term, description)."""
    found = re.search(rf"^{heading}:\n((?:.+\n)+)", text, re.M)
    rows = re.split(r"\n(?= {2,6}\S)", found[1]) if found else []
    cells = (re.match(r" *((?:-\w, )?--\S+(?: [A-Z=]+\b)?|\S+)(.*)", row, re.S) for row in rows)
    return [(cell[1], " ".join(cell[2].split())) for cell in cells]


def subcommands():
    return [name for name, _ in section(help_text(), "Subcommands")]


def options(name):
    if name == "common":
        return section(help_text("get"), "Common options")
    return section(help_text(name), "Options")


def table(marker):
    rows = [f"| `{term}` | {text} |".replace("*", "\\*") for term, text in options(marker[1])]
    heading = [f"<!-- options: {marker[1]} -->", "| Option | Meaning |", "| --- | --- |"]
    return "\n".join([*heading, *rows, "<!-- end -->"])


def updated_manual():
    return re.sub(r"<!-- options: (\w+) -->.*?<!-- end -->", table, MANUAL.read_text(), flags=re.S)


if __name__ == "__main__":
    MANUAL.write_text(updated_manual())
