#!/usr/bin/env python3
"""Turns pages of the manual into a man page, so that nothing is written twice.

Usage: to_man.py OUTPUT RELEASE SUMMARY PAGE...

It knows the Markdown that the manual uses, and needs only the Python that Meson runs on.
The first page's subheadings become sections; each further page becomes one section.
"""

import re
import sys
from pathlib import Path
from typing import Iterator

INLINE = re.compile(r"\\(\W)|`([^`]+)`|\*\*(.+?)\*\*|\*(\w[^*]*)\*|\[([^]]+)\]\(([^)]+)\)")
ITEM = re.compile(r" *(-|\d+\.) +(.*)")


def literal(text: str) -> str:
    """Keeps what is typed copyable: roff would turn these into typographic forms."""
    names = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti"}
    return "".join(names.get(c, c if c.isascii() else f"\\[u{ord(c):04X}]") for c in text)


def styled(text: str) -> str:
    match = INLINE.search(text)
    if not match:
        return literal(text)
    escaped, code, bold, italic, label, target = match.groups()
    if escaped:
        span = literal(escaped)
    elif label:
        span = styled(label)
        if target != label and not target.startswith("#"):
            span += f" ({literal(target)})"
    else:
        font = "I" if italic else "B"
        span = f"\\f{font}{literal(code) if code else styled(bold or italic)}\\fR"
    return literal(text[:match.start()]) + span + styled(text[match.end():])


def table(rows: list[str]) -> Iterator[str]:
    """A tagged paragraph for each row, which unlike a table fits any width."""
    heads, _, *body = (
        [styled(cell.strip().replace("\\|", "|")) for cell in re.split(r"(?<!\\)\|", row)[1:-1]]
        for row in rows
    )
    for tag, *cells in body:
        if len(cells) > 1:
            cells = [f"{head}: {cell}" for head, cell in zip(heads[1:], cells) if cell]
        yield f".TP\n\\&{tag}\n\\&" + "\n.br\n\\&".join(cells)


def paragraph(lines: list[str]) -> Iterator[str]:
    if not ITEM.match(lines[0]):
        yield ".PP"
    # A span may run over the end of a line, so each item is styled whole.
    for text in re.split(r"\n(?= *(?:-|\d+\.) )", "\n".join(lines)):
        text = " ".join(text.split())
        if item := ITEM.match(text):
            yield ".IP \\(bu 2" if item[1] == "-" else f".IP {item[1]} 4"
            text = item[2]
        yield "\\&" + styled(text)


def convert(page: str, is_first: bool) -> Iterator[str]:
    for block in re.finditer(r"^ *```.*\n((?s:.*?))^ *```$|^#.*|(?:^(?! *```).+\n)+", page, re.M):
        lines = [line for line in block[0].splitlines() if not line.startswith("<!--")]
        if block[1] is not None:
            code = ("\\&" + literal(line) for line in block[1].splitlines())
            yield from (".PP", ".RS 4", ".EX", *code, ".EE", ".RE")
        elif lines and lines[0].startswith("#"):
            marks, title = lines[0].replace("`", "").split(maxsplit=1)
            if is_first and marks == "#":
                yield ".SH DESCRIPTION"
            elif marks == ("##" if is_first else "#"):
                yield ".SH " + literal(title.upper())
            else:
                yield ".SS " + literal(title)
        elif lines:
            yield from table(lines) if lines[0].startswith("|") else paragraph(lines)


def main(output: str, release: str, summary: str, *pages: str) -> None:
    name, section = Path(output).name.rsplit(".", 1)
    lines = [".nr HY 0", f'.TH {name.upper()} {section} "" "sekali {release}"', ".ad l", ".SH NAME"]
    lines.append(f"{name} \\- {summary}")
    for number, page in enumerate(pages):
        lines += convert(Path(page).read_text(encoding="utf-8"), is_first=number == 0)
    lines += [".SH SEE ALSO", "\\fBsekali\\fR(1), \\fBsekali\\-top\\fR(1), \\fBsekali\\fR(3)", ""]
    Path(output).write_text("\n".join(lines), encoding="ascii")


if __name__ == "__main__":
    main(*sys.argv[1:])
