"""The commands that sekali prints work as pasted, on the store that they are about."""

import re

import pytest

NAMES = ["plain", "it's  a $(b) `c` *;!#~", b"\\x41\n\033\xff caf\xc3\xa9",
         "/".join(["d" * 200] * 4)]
each_name = pytest.mark.parametrize("name", NAMES, ids=["plain", "shell", "bytes", "long"])


def choose(sekali, name):
    """Makes the store that commands without -s use, and returns the options for another."""
    sekali("put", "k", "--max-size", "4M")
    path = bytes(sekali.store.parent) + b"/" + (name if isinstance(name, bytes) else name.encode())
    sekali("put", "-s", path, "k", "--max-size", "4M")
    return ["-s", path]


def paste(sekali, command):
    done = sekali.shell(command)
    assert done.returncode == 0, (command, done.stderr)


def limits_mib(sekali, store):
    return [sekali.json("stats", *chosen)["max_size_bytes"] >> 20 for chosen in ([], store)]


@each_name
@pytest.mark.parametrize("report, pattern", [
    (["doctor"], rb"Run: +(.*)"), (["top", "-i", "100ms"], rb"(sekali resize (?:.*\\\n)*.*)")
], ids=["doctor", "top"])
def test_a_resize_ends_the_finding_of_large_values(sekali, name, report, pattern):
    store = choose(sekali, name)
    for _ in range(10):
        sekali("put", *store, "k", input=bytes(3 << 20), status=1)
    paste(sekali, re.search(pattern, sekali(*report, *store, status=None).stdout)[1])
    assert limits_mib(sekali, store) == [4, 8]
    sekali("doctor", *store)
    sekali("put", *store, "k", input=bytes(3 << 20))
    sekali("doctor", *store)


def test_a_resize_ends_the_finding_of_a_small_store(sekali, seed):
    sekali.env["SEKALI_MAX_SIZE"] = "4M"
    seed("laps", "8")
    [finding] = sekali.json("doctor", status=1)["findings"]
    assert finding["kind"] == "too_small"
    paste(sekali, finding["command"])
    sekali("doctor")
    seed("laps", "1")
    sekali("doctor")


@pytest.mark.parametrize("name", NAMES[:3], ids=["plain", "shell", "bytes"])
def test_the_commands_in_messages(sekali, name):
    store = choose(sekali, name)

    def follow(done):
        paste(sekali, re.search(rb"run: (.*)", done.stderr)[1])

    follow(sekali("put", *store, "k", input=bytes(3 << 20), status=1))
    assert limits_mib(sekali, store) == [4, 8]
    follow(sekali("put", *store, "k", "--max-size", "16M"))
    assert limits_mib(sekali, store) == [4, 16]
