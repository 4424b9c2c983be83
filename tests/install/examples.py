#!/usr/bin/python3
"""Runs the fenced blocks of Markdown pages against the sekali that the environment finds.

Each block gets an empty directory and a store of its own.
"""
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMMANDS = {
    "sh": 'sh -e "$1"',
    "c": 'cc -std=c11 -Wall -Wextra -Werror -o "$1.out" "$1" $(pkg-config --cflags --libs sekali)'
    ' && "$1.out"',
    "python": 'python3 -W error "$1"',
    "php": 'php -d auto_prepend_file="$2" "$1"',
}
NOT_RUN = {"text", "console"}
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PHP_WARNINGS_ARE_ERRORS = "<?php set_error_handler(fn($level, $text) => throw new Error($text));"
TIMEOUT_SECONDS = 120


def succeeds(language, code):
    with (
        tempfile.TemporaryDirectory() as scripts,
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryDirectory(dir=os.environ["STORES"]) as stores,
    ):
        script, prelude = Path(scripts, "example." + language), Path(scripts, "prelude.php")
        script.write_text(code)
        prelude.write_text(PHP_WARNINGS_ARE_ERRORS)
        return not subprocess.call(
            ["sh", "-c", COMMANDS[language], "sh", script, prelude],
            cwd=empty,
            env={**os.environ, "SEKALI_STORE": stores + "/store"},
            timeout=TIMEOUT_SECONDS,
        )


def main():
    passed, failures = 0, []
    for page in map(Path, sys.argv[1:]):
        text = page.read_text()
        for block in BLOCK.finditer(text):
            indent, language, code = block.groups()
            line = text.count("\n", 0, block.start()) + 1
            if language in NOT_RUN:
                continue
            if language not in COMMANDS:
                failures.append(f"{page.name}:{line}: mark it as one of {[*COMMANDS, *NOT_RUN]}")
            elif succeeds(language, re.sub(f"(?m)^{indent}", "", code)):
                passed += 1
            else:
                failures.append(f"{page.name}:{line}: the example failed")
    os.write(3, f"passed {passed}\n".encode())
    if failures or not passed:
        sys.exit("\n".join(failures) or "there are no examples")


main()
