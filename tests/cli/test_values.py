"""get, put and del."""

import random
import sys

import pytest

MIB = 1 << 20


@pytest.mark.parametrize("size", [0, 1, 3 * MIB])
def test_any_bytes_come_back(sekali, size):
    value = random.Random(size).randbytes(size)
    assert sekali("put", "a=1", "b=x=y", "--max-size", "16M", input=value).stdout == b""
    assert sekali("get", "b=x=y", "a=1").stdout == value
    assert sekali.stats("default")["hits"] == 1


def test_keys_differ_by_type_framing_and_namespace(sekali):
    keys = [["n=42"], ["n:=42"], ["n:=-42"], ["n="], ["n=42", "-n", "other"],
            ["a=b", "c=d"], ["a=bc=d"], [b"n=\xff"], ["n:=9223372036854775807"]]
    for number, key in enumerate(keys):
        sekali("put", *key, input=b"%d" % number)
    assert [int(sekali("get", *key).stdout) for key in keys] == list(range(len(keys)))


def test_c_and_the_command_share_keys(sekali, seed):
    seed("entries", "3")
    assert int.from_bytes(sekali("get", "-n", "bulk", "i:=2").stdout, sys.byteorder) == 2


def test_a_miss_is_silent(sekali):
    for _ in ("no store", "deleted"):
        done = sekali("get", "k=v", status=1)
        assert done.stdout + done.stderr == b""
        sekali("put", "k=v", input=b"x")
        sekali("del", "k=v")
    sekali("del", "k=v")


def test_ttl(sekali):
    sekali("put", "k=v", "--ttl", "1H", input=b"x")
    assert sekali("get", "k=v").stdout == b"x"
    sekali("put", "k=v", "--ttl=0", input=b"y")
    sekali("get", "k=v", status=1)


@pytest.mark.parametrize("args, status", [
    (["get", "k=v"], 1), (["del", "k=v"], 0), (["prune"], 0), (["ls", "--json"], 1),
    (["stats"], 1), (["stats", "--reset"], 1), (["doctor"], 1), (["resize", "8M"], 1),
])
def test_only_put_creates_a_store(sekali, args, status):
    done = sekali(*args, status=status)
    assert not sekali.store.exists()
    assert (bytes(sekali.store) in done.stderr) == ("k=v" not in args)


@pytest.mark.parametrize("tag, name", [("1", b"pickle"), ("2", b"PHP"), ("3", b"sekali run")])
def test_get_prints_only_raw_values(sekali, seed, tag, name):
    seed("tagged", tag)
    done = sekali("get", "k=v", status=1)
    assert name in done.stderr and not done.stdout


@pytest.mark.parametrize("script, cause", [
    ("yes | sekali put k=v", b"too large"),
    ("truncate -s 1T huge && sekali put k=v < huge", b"too large"),
    ("sekali put k=v < .", b"Is a directory"),
    ("sekali put k=v <&-", b"Bad file descriptor"),
])
def test_a_failed_put_removes_the_older_value(sekali, script, cause):
    sekali("put", "k=v", "--max-size", "8M", input=b"old")
    done = sekali.shell(script)
    assert done.returncode == 1 and cause in done.stderr
    sekali("get", "k=v", status=1)


def test_the_largest_value_is_half_the_limit(sekali):
    sekali("put", "k=v", "--max-size", "16M", input=bytes(8 * MIB))
    assert len(sekali("get", "k=v").stdout) == 8 * MIB
    sekali("put", "k=v", input=bytes(8 * MIB + 1), status=1)
    stats = sekali.stats()
    assert (stats["unstored_too_large"], stats["lookups"], stats["entries"]) == (1, 1, 0)


@pytest.mark.parametrize("name", ["get", "put", "del"])
def test_an_untrusted_store_is_reported(sekali, name):
    sekali("put", "k=v", input=b"x")
    sekali.store.chmod(0o777)
    done = sekali(name, "k=v", status=1)
    assert b"writable by others" in done.stderr and not done.stdout


def test_lost_output_is_a_failure(sekali):
    sekali("put", "k=v", input=b"x")
    done = sekali.shell("sekali get k=v > /dev/full")
    assert done.returncode == 1 and b"No space left" in done.stderr


def test_put_prompts_on_a_terminal(sekali, terminal):
    put = sekali.start("put", "k=v", **terminal.attach())
    terminal.expect(b"Ctrl-D")
    terminal.type(b"typed\n\x04")
    assert put.wait() == 0
    assert sekali("get", "k=v").stdout == b"typed\n"


def test_a_limit_that_is_not_applied_is_pointed_out(sekali):
    for size in "16M", "16M", "32M":
        assert sekali("put", "a=1", "--max-size", size).stderr == b""
    assert b"keeps its limit of 32 MiB" in sekali("put", "a=1", "--max-size", "16M").stderr
    sekali("resize", "16M")
    assert b"keeps its limit of 16 MiB" in sekali("put", "a=1", "--max-size", "64M").stderr
