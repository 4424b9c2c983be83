"""Help, wrong usage, and the manual's agreement with the option tables."""

import os
import random
import re
import shutil
import subprocess

import pytest

import option_tables


@pytest.mark.parametrize("args, cause", [
    (["stast"], "did you mean 'stats'"),
    (["prun"], "did you mean 'prune'"),
    (["STATS"], "did you mean 'stats'"),
    (["rm", "k=v"], "did you mean 'del'"),
    (["help", "docter"], "did you mean 'doctor'"),
    (["-s", "web", "stats"], "options come after"),
    (["stats", "--jsno"], "did you mean '--json'"),
    (["stats", "-json"], "did you mean '--json'"),
    (["stats", "-store", "web"], "did you mean '--store'"),
    (["stats", "--json=yes"], "--json takes no value"),
    (["stats", "--json", "--prometheus"], "either"),
    (["stats", "web"], "unexpected argument 'web'"),
    (["stats", "-s"], "--store needs a value"),
    (["stats", "-s", ".."], "not a store's name"),
    (["stats", "-\033[2J"], "unknown option '-\\x1b[2J'"),
    (["prune", "--all", "-n", ""], "empty"),
    (["prune", "--all", "-n="], "empty"),
    (["prune", "-n", "--dry-run"], "--namespace needs a value"),
    (["prune", "--all", "--older-than", "7d"], "--all removes every entry"),
    (["prune", "--older-than", "-1d"], "'-1d' is not a duration"),
    (["prune", "--to-size", "1,5G"], "'1,5G' is not a size"),
    (["resize"], "one size"),
    (["resize", "64"], "4 MiB to 64 GiB"),
    (["resize", "65G"], "4 MiB to 64 GiB"),
    (["resize", "8M", "-n", "a"], "whole store"),
    (["put", "k=v", "--max-size", "0"], "4 MiB to 64 GiB"),
    (["put", "k=v", "hello"], "standard input"),
    (["put", "k=v", "\u2014ttl=5"], "typographic dash"),
    (["put"], "needs a key"),
    (["put", "=v"], "no name"),
    (["put", ":=1"], "no name"),
    (["put", "twice=1", "twice:=1"], "twice"),
    (["put", "n:=1.5"], "whole number"),
    (["put", "n:="], "whole number"),
    (["put", "n:=1\r"], "'n:=1\\x0d'"),
    (["put", "n:=9223372036854775808"], "64 bits"),
])
def test_wrong_usage_names_its_cause(sekali, args, cause):
    done = sekali(*args, status=2)
    assert cause in done.stderr.decode().replace(".0 ", " ")
    assert not done.stdout
    assert not sekali.store.exists()


def test_invalid_limit_in_the_environment(sekali):
    done = sekali("put", "k=v", env={"SEKALI_MAX_SIZE": "lots"}, status=2)
    assert b"SEKALI_MAX_SIZE" in done.stderr


@pytest.mark.parametrize("form", [["-n", "a"], ["-na"], ["-n=a"], ["--namespace=a"]])
def test_forms_of_an_option(sekali, form):
    sekali("put", "k=v", *form, input=b"x")
    assert sekali("get", "--namespace", "a", "--", "k=v").stdout == b"x"


def test_random_arguments_never_crash_or_reach_the_terminal(sekali):
    pieces = [b"-", b"--", b"=", b":=", b"n", b"ttl", b"json", b"max-size", b"older-than", b"1",
              b"9" * 30, b"G", b".", b"\xff", b"\033", b"%n", b"x" * 3000, b"--ttl", b"-n"]
    dice = random.Random(1)
    for _ in range(200):
        words = [b"".join(dice.choices(pieces, k=dice.randint(0, 3))) for _ in range(3)]
        head = dice.choice([[], ["get"], ["put"], ["prune"], ["resize"], ["__complete", "run"]])
        done = sekali(*head, *words[:dice.randint(1, 3)], status=None)
        assert done.returncode in (0, 1, 2), (head, words)
        assert re.fullmatch("((sekali: |Try )[^\033\n]*\n)*", done.stderr.decode()), (head, words)


def test_help_and_version(sekali):
    assert re.fullmatch(rb"sekali \d+\.\d+\.\d+\n", sekali("--version").stdout)
    assert max(map(len, sekali("--help").stdout.splitlines())) <= 80
    assert sekali(status=2).stdout == sekali("help").stdout
    names = option_tables.subcommands()
    assert set(names) == set("run get put del add increment touch ttl invalidate clear ls stats top"
                             " stores doctor prune resize".split())
    for name in names:
        text = sekali("help", name).stdout
        assert text == sekali(name, "-h").stdout
        assert text.startswith(b"Usage: sekali " + name.encode())
        assert max(map(len, text.splitlines())) <= 80
    assert not sekali.store.exists()


def test_manual_has_every_option_as_the_help_does():
    manual = option_tables.MANUAL.read_text()
    assert manual == option_tables.updated_manual(), option_tables.__doc__
    for name in option_tables.subcommands():
        assert all(f"`{term}`" in manual for term, _ in option_tables.options(name))


@pytest.mark.parametrize("page, phrase", [
    ("sekali.1", "--older-than DURATION │ also remove the entries"),
    ("sekali.1", "(default: $SEKALI_MAX_SIZE,"),
    ("sekali-top.1", "NO_COLOR"),
    ("sekali.3", "sekali_fetch("),
])
def test_man_page_renders(page, phrase):
    path = os.path.join(os.environ["SEKALI_BUILD"], "docs", page)
    groff = ["groff", "-k", "-t", "-man", "-Tutf8", "-P-cbou", "-ww", "-rLL=500n"]
    done = subprocess.run([*groff, path], capture_output=True)
    assert not done.stderr
    assert phrase in " ".join(done.stdout.decode().split())


def test_top_starts_the_monitor_beside_the_real_executable(sekali, tmp_path):
    prefix = tmp_path / "odd prefix"
    prefix.mkdir()
    (tmp_path / "link").symlink_to(shutil.copy(sekali.path, prefix))
    sekali.path = str(tmp_path / "link")
    assert f"{prefix}/sekali-top".encode() in sekali("top", status=1).stderr

    (prefix / "sekali-top").write_text("#!/bin/sh\nprintf '[%s]' \"$@\"; exit 7\n")
    (prefix / "sekali-top").chmod(0o755)
    assert sekali("top", "-n", "a b", status=7).stdout == b"[-n][a b]"
