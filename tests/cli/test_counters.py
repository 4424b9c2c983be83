"""add, increment, touch, ttl, invalidate and clear."""

import time

import pytest


def test_a_word_is_the_field_called_key(sekali):
    sekali("put", "caf\u00e9 au lait", input=b"x")
    assert sekali("get", "key=caf\u00e9 au lait").stdout == b"x"


def test_one_of_many_adds_wins(sekali):
    done = sekali.shell("for i in $(seq 12); do echo $i | { sekali add lock && echo $i; } & done;"
                        " wait")
    assert done.stdout == sekali("get", "lock").stdout and not done.stderr


def test_no_increment_is_lost(sekali):
    done = sekali.shell("for i in 1 2 3 4; do for j in $(seq 25); do sekali increment n; done &"
                        " done; wait")
    assert sorted(map(int, done.stdout.split())) == list(range(1, 101))
    assert sekali("increment", "n", "--by", "-101").stdout == b"-1\n"
    assert sekali("get", "n").stdout == b"-1"


def test_a_counter_keeps_its_first_ttl(sekali):
    sekali("increment", "n", "--ttl", "100s")
    sekali("increment", "n", "--ttl", "1h")
    assert 90 < float(sekali("ttl", "n").stdout) <= 100


@pytest.mark.parametrize("value", [b"twelve", b"9223372036854775807"])
def test_what_cannot_be_counted_is_left_alone(sekali, value):
    sekali("put", "n", input=value)
    assert b"integer" in sekali("increment", "n", status=1).stderr
    assert sekali("get", "n").stdout == value


@pytest.mark.parametrize("args", [["increment", "n", "--by", "1.5"], ["touch", "n"],
                                  ["invalidate"], ["invalidate", "-n", "shop", "tag"]])
def test_wrong_usage(sekali, args):
    assert sekali(*args, status=2).stderr


def test_touch(sekali):
    sekali("touch", "k", "--ttl", "1h", status=1)
    sekali("put", "k", "--ttl", "1h", input=b"x")
    sekali("touch", "k", "--ttl", "forever")
    assert sekali("ttl", "k").stdout == b"forever\n"
    sekali("touch", "k", "--ttl", "1ms")
    time.sleep(0.02)
    sekali("ttl", "k", status=1)


def test_del_can_say_whether_there_was_a_value(sekali):
    sekali("put", "k", input=b"x")
    sekali("del", "--existing", "k")
    sekali("del", "--existing", "k", status=1)


def test_a_tag_reaches_every_namespace_and_nothing_else(sekali):
    sekali("put", "a", "--tag", "red", "--tag", "big", input=b"x")
    sekali("put", "b", "-n", "other", "--tag", "red", input=b"x")
    sekali("put", "c", "--tag", "big", input=b"x")
    sekali("invalidate", "green", "red")
    sekali("get", "a", status=1)
    sekali("get", "b", "-n", "other", status=1)
    sekali("get", "c")


def test_clear(sekali):
    for space in "a", "b":
        sekali("put", "k", "-n", space, input=b"x")
    sekali("clear", "-n", "a")
    sekali("get", "k", "-n", "a", status=1)
    sekali("get", "k", "-n", "b")
    sekali("clear")
    sekali("get", "k", "-n", "b", status=1)


@pytest.mark.parametrize("args", [["clear"], ["invalidate", "red"]])
def test_a_missing_store_has_nothing_to_end(sekali, args):
    assert bytes(sekali.store) in sekali(*args).stderr
    assert not sekali.store.exists()


def test_a_tagged_command_runs_again(sekali):
    command = ["run", "--tag", "dice", "--declared-only", "--", "od", "-N8", "/dev/urandom"]
    first = sekali(*command).stdout
    assert sekali(*command).stdout == first
    sekali("invalidate", "dice")
    assert sekali(*command).stdout != first


@pytest.mark.parametrize("inner_is_stored", [False, True])
def test_a_command_inherits_the_tags_of_runs_inside_it(sekali, inner_is_stored):
    inner = "sekali run --tag dice --declared-only -- od -N8 /dev/urandom"
    outer = f"sekali run --ttl 1h -- sh -c 'sekali run -- {inner}; od -N8 /dev/urandom'"
    if inner_is_stored:
        sekali.shell(inner)
    first = sekali.shell(outer).stdout
    assert sekali.shell(outer).stdout == first
    sekali("invalidate", "dice")
    assert sekali.shell(outer).stdout.splitlines()[0] != first.splitlines()[0]


@pytest.mark.parametrize("read", ["get", "ttl", "increment"])
def test_a_command_that_reads_the_store_is_not_served_old_values(sekali, read):
    answers = []
    for number in b"1", b"5":
        sekali("put", "n", "--ttl", number + b"h", input=number)
        answers.append(sekali.shell(f"sekali run -- sekali {read} n").stdout)
    assert answers[0] and answers[0] != answers[1]
