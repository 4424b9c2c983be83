"""Values, removals, locks and counters among three hosts."""

import random
import time

import pytest

from fleet import HIT, INTEGER, LOG, MISS, NOT_A_COUNTER, OK, PICKLE, PINS, TOO_LARGE

WEIGHTS = {"get": 30, "compute": 30, "put": 8, "add": 4, "remove": 5, "invalidate": 3, "clear": 2,
           "all": 1}


def test_a_value_reaches_another_host_once(hosts, server):
    a, b, _ = hosts
    assert a.put(value="one", type=PICKLE, ttl=500_000) == OK
    assert (b.read(), b.type) == ("one", PICKLE)
    before, began = server.requests(), time.monotonic()
    assert a.get(repeat=1000) == b.get(repeat=1000) == HIT
    assert server.requests() - before <= 2 * (1 + 2 * (time.monotonic() - began))
    assert b.read(key="other") is None
    assert (b.counter("upstream_hits"), b.counter("upstream_misses")) == (1, 1)
    assert b.counter("hits") == 1001
    assert a.counter("upstream_hits") == 0


def test_a_copy_keeps_its_age(hosts):
    a, b, c = hosts
    a.put(value="long", ttl=500_000)
    a.put(key="short", value="short", ttl=100)
    time.sleep(0.2)
    assert b.ttl() == HIT and 400_000 < int(b.value) <= 499_800
    assert b.read(key="short") is c.read(ttl=100) is None
    assert c.touch(ttl=9_000_000) == HIT
    b.catch_up()
    assert b.ttl() == HIT and int(b.value) > 8_000_000


def test_idle_hosts_see_each_kind_of_removal_after_a_second(hosts):
    a, b, c = hosts
    keys = [{"key": "put"}, {"key": "deleted"}, {"key": "tagged"}, {"space": "cleared"}, {}]
    for key in keys:
        a.put(value="old", tag=key.get("key", "other"), **key)
    for reader in b, c:
        assert [reader.read(**key) for key in keys] == ["old"] * 5
    a.put(key="put", value="new")
    assert a.remove(key="deleted") == HIT
    assert a.invalidate(tag="tagged") == a.clear(space="cleared") == OK
    time.sleep(1)
    assert [b.read(**key) for key in keys] == ["new", None, None, None, "old"]
    assert [c.read(**key) for key in keys[::-1]] == ["old", None, None, None, "new"]


def test_the_tags_of_a_lookup_reach_an_entry_that_lacks_them(hosts):
    a, b, _ = hosts
    a.put(value="old")
    a.invalidate(tag="added")
    assert a.read(tag="added") is b.read(tag="added") is None
    assert b.read(tag="other") == "old"


@pytest.mark.parametrize("own", [{}, {"tag": "own"}])
def test_the_tags_of_a_lookup_reach_a_copy_that_was_fetched_without_them(hosts, own):
    a, b, newcomer = hosts
    b.catch_up()
    a.put(value="old", **own)
    a.invalidate(tag="added")
    for each in b, newcomer:
        assert [each.read() for _ in range(5)] == ["old"] * 5
        assert each.read(tag="added") is None
    assert b.begin(tag="added") == MISS
    assert b.commit(value="new") == OK
    assert newcomer.read(tag="added") == "new"


def test_a_tag_that_a_copy_lacks_is_checked_on_the_server_once(hosts):
    a, b, _ = hosts
    a.put(value="old", tag="own")
    assert b.read() == b.read(tag="own") == "old"
    assert b.counter("upstream_hits") == 1
    assert [b.read(tag=tag) for tag in ["added", "own"] * 5] == ["old"] * 10
    assert b.counter("upstream_hits") == 2


def test_a_host_that_is_too_far_behind_drops_what_it_holds(hosts, server):
    a, b, _ = hosts
    a.put(value="old")
    assert b.read() == "old"
    a.remove()
    a.remove(key="other", repeat=16400)
    assert server("LLEN", LOG) == 16384
    b.catch_up()
    assert b.read() is None


def test_a_store_that_joins_drops_what_it_held(host):
    assert host("a", SEKALI_UPSTREAM="").put(value="old") == OK
    assert host("a").read() is None


@pytest.mark.parametrize("seed", range(3))
def test_reads_agree_with_a_model(hosts, host, seed):
    """Two of the processes share a store. A computation may span any other calls."""
    dice = random.Random(seed)
    callers = [*hosts, host("a")]
    model, computing = {}, {}
    keys = [{"space": f"s{n % 2}", "key": n, "tag": f"t{n % 3}"} for n in range(6)]

    def end(ended):
        for n in ended:
            model.pop(n, None)
            if n in computing:
                computing[n] = computing[n][0], False

    for step in range(1000):
        caller, n, value = dice.choice(callers), dice.randrange(len(keys)), f"v{step}"
        key = keys[n]
        verb, = dice.choices(list(WEIGHTS), WEIGHTS.values())
        if verb == "get":
            caller.catch_up()
            assert caller.read(**key) == model.get(n), step
        elif verb == "compute" and n in computing:
            owner, is_current = computing.pop(n)
            owner.commit(value=value)
            model.update({n: value} if is_current else {})
        elif verb == "compute" and all(caller is not owner for owner, _ in computing.values()):
            caller.catch_up()
            assert caller.begin(**key) == (HIT if n in model else MISS), step
            computing.update({} if n in model else {n: (caller, True)})
        elif verb == "add" and n in model:
            assert caller.add(value=value, **key) == HIT, step
        elif verb in ("put", "add"):
            assert getattr(caller, verb)(value=value, **key) == OK, step
            end([n])
            model[n] = value
        elif verb == "remove":
            caller.catch_up()
            assert caller.remove(**key) == (HIT if n in model else MISS), step
            end([n])
        elif verb in ("invalidate", "clear"):
            part = "tag" if verb == "invalidate" else "space"
            assert getattr(caller, verb)(**{part: key[part]}) == OK
            end(m for m, other in enumerate(keys) if other[part] == key[part])
        elif verb == "all":
            assert caller.clear() == OK
            end(range(len(keys)))


def test_racing_puts_leave_all_hosts_with_one_value(hosts, host):
    callers = [*hosts, host("a"), host("b")]
    for turn in range(100):
        for n, caller in enumerate(callers):
            caller.send("put" if (n + turn) % 3 else "get", value=f"{turn}-{n}", repeat=2)
        for caller in callers:
            caller.result()
        for caller in callers:
            caller.catch_up()
        value, = {caller.read() for caller in callers}
        assert value.startswith(f"{turn}-")


def test_a_writer_that_is_killed_leaves_all_hosts_with_one_value(hosts, host):
    dice = random.Random(1)
    for turn in range(25):
        victim = host(dice.choice("abc"))
        assert victim.put(value=f"{turn}-first") == OK
        assert [each.catch_up() or each.read() for each in hosts] == [f"{turn}-first"] * 3
        victim.send("put", value=f"{turn}-second", repeat=10**9)
        time.sleep(dice.random() / 200)
        victim.process.kill()
        victim.process.wait()
        hosts[0].catch_up()  # the server runs the victim's last request no later than this one
        value, = {each.catch_up() or each.read() for each in hosts}
        assert value.startswith(f"{turn}-")


def test_counters_and_locks_are_atomic(hosts, server):
    for each in hosts:
        each.send("increment", repeat=300)
    assert [each.result() for each in hosts] == [OK] * 3
    assert server("HVALS", PINS)[0][64:] == b"900"  # after the head and the namespace's tag
    assert (hosts[0].read(), hosts[0].type) == ("900", INTEGER)
    for lock in range(30):
        for n, each in enumerate(hosts):
            each.send("add", key=lock, value=f"owner{n}")
        results = [each.result() for each in hosts]
        assert sorted(results) == [OK, HIT, HIT]
        assert hosts[0].remove(key=lock, value="stranger") == MISS
        assert hosts[1].remove(key=lock, value=f"owner{results.index(OK)}") == HIT
        assert hosts[2].add(key=lock, value="next") == OK


def test_a_lock_that_is_touched_keeps_its_value(hosts):
    a, b, c = hosts
    assert a.add(value="mine", ttl=500_000) == OK and b.touch(ttl=9_000_000) == HIT
    assert c.read() == "mine" and c.ttl() == HIT and int(c.value) > 8_000_000
    assert b.touch(ttl=0) == HIT and c.add(value="next") == OK


def test_what_counts_as_a_counter(hosts):
    a, b, _ = hosts
    assert b.increment(existing=1) == MISS
    a.put(value=2**63 - 2, tag="t")
    assert (b.increment(), b.value) == (OK, str(2**63 - 1))
    assert b.increment() == NOT_A_COUNTER
    a.invalidate(tag="t")
    assert (b.increment(by=-5), b.value) == (OK, "-5")
    for value, kind in ("007", 0), ("five", 0), ("5", PICKLE):
        a.put(value=value, type=kind)
        assert (b.increment(), b.read()) == (NOT_A_COUNTER, value)


def test_a_large_value_stays_on_its_host(hosts):
    a, b, _ = hosts
    most = {"value": "x" * 64, "times": 1 << 16}
    assert a.put(**most) == OK and b.read() == "x" * (4 << 20)
    most["times"] += 1
    assert a.put(**most) == OK and a.add(key="other", **most) == TOO_LARGE
    a.catch_up()
    b.catch_up()
    assert (len(a.read()), b.read()) == ((4 << 20) + 64, None)
    assert a.counter("upstream_too_large") == 2


def test_a_value_is_served_to_a_store_that_cannot_hold_it(host):
    host("a").put(value="x" * 64, times=3 << 14)
    small = host("b", SEKALI_MAX_SIZE="4M")
    assert small.begin() == HIT and small.value == small.read() == "x" * (3 << 20)


def test_a_result_that_found_no_value_ends_when_another_host_puts_one(hosts):
    a, b, c = hosts
    assert a.begin() == MISS
    a.record()
    assert a.read(key="rate") is None
    assert a.commit(value="without") == OK and b.read() == "without"
    c.put(key="rate", value="5")
    assert a.read() is b.read() is None
