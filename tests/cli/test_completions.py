"""Presses Tab in real bash, zsh and fish, and looks at the words that the command then gets."""

import shutil
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "contrib" / "completions"

# Each shell's `sekali` completes through the real one, and otherwise prints its arguments.
STAND_IN = """#!/bin/sh
[ "$1" = __complete ] && exec "$REAL_SEKALI" "$@"
printf 'got%s.\\n' "$(printf '<%s>' "$@")"
"""
SHELLS = {
    "bash": (["--norc", "-i"], f". /usr/share/bash-completion/bash_completion; "
                               f". '{SCRIPTS}/sekali.bash'"),
    "zsh": (["-f", "-i"], f"fpath=('{SCRIPTS}' $fpath); autoload compinit; compinit -u -D"),
    "fish": (["--no-config", "-i"], f"source '{SCRIPTS}/sekali.fish'"),
}
CASES = [
    ("doc\t", "<doctor>"),
    ("help resi\t", "<help><resize>"),
    ("prune --older\t", "<prune><--older-than>"),
    ("top --interv\t", "<top><--interval>"),
    ("stats -n count\t", "<stats><-n><counter>"),
    ("stats --namespace=count\t", "<stats><--namespace=counter>"),
    ("stats -n odd\t", "<stats><-n><odd: $(touch run)>"),
    ("stats -s ./other -n else\t", "<stats><-s><./other><-n><elsewhere>"),
    ("run -vf ord\t", "<run><-vf><orders 2.csv>"),
    ("run --output=ord\t", "<run><--output=orders 2.csv>"),
    ("run -e REAL_SEK\t", "<run><-e><REAL_SEKALI>"),
    ("run --field a=b --ttl=1h -- unusual-pro\t", "<--><unusual-program>"),
    ("run unusual-program ord\t", "<run><unusual-program><orders 2.csv>"),
]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(sekali, terminal, tmp_path, shell):
    home = sekali.cwd = sekali.store.parent
    sekali("put", "-n", "counter", "k=v")
    sekali("put", "-n", "counter\033", "k=v")
    sekali("put", "-n", "odd: $(touch run)", "k=v")
    sekali("put", "-s", "./other", "-n", "elsewhere", "k=v")
    (home / "orders 2.csv").touch()
    programs = tmp_path
    for name in ("sekali", "unusual-program"):
        (programs / name).write_text(STAND_IN)
        (programs / name).chmod(0o755)

    env = {"PATH": f"{programs}:/usr/bin:/bin", "REAL_SEKALI": sekali.path, "HOME": str(programs),
           "TERM": "xterm", "XDG_CONFIG_HOME": None, "XDG_DATA_HOME": None}
    options, setup = SHELLS[shell]
    sekali.path = shutil.which(shell)
    sekali.start(*options, env=env, **terminal.attach())
    terminal.type(f"{setup}; sekali ready\r".encode())
    terminal.expect(b"got<ready>.")
    for typed, words in CASES:
        terminal.output = b""
        terminal.type(f"sekali {typed}\r".encode())
        assert f"{words}.".encode() in terminal.expect(b">.\r\n"), typed
    assert not (home / "run").exists()
