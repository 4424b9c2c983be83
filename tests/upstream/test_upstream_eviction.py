"""A server that evicts."""

import random
import time

import pytest

from fleet import HIT, LOG, MISS, OK, PINS, STATE, eventually


@pytest.mark.parametrize("seed", range(2))
def test_losing_any_key_at_any_time_gives_no_old_value(hosts, server, seed):
    dice = random.Random(seed)
    latest, computing, hits = {}, {}, 0
    for step in range(1500):
        caller, n, value = dice.choice(hosts), dice.randrange(4), f"v{step}"
        key = {"key": n, "tag": n % 2}
        verb = dice.choice(["get"] * 5 + ["compute"] * 4 + ["evict"] * 2 +
                           ["put", "add", "remove", "invalidate"])
        ended = []
        if verb == "evict":
            server("DEL", dice.choice(server.entries() * 3 + server.claims() * 3 +
                                      [STATE, LOG, PINS]))
        elif verb == "get":
            caller.catch_up()
            found = caller.read(**key)
            assert found is None or found in latest.get(n, []), step
            hits += found is not None
        elif verb == "compute" and caller in computing:
            n, is_current = computing.pop(caller)
            caller.commit(value=value)
            caller.catch_up()
            latest.setdefault(n, []).extend([value] if is_current else [])
        elif verb == "compute":
            caller.catch_up()
            if caller.begin(wait=0, **key) == MISS:
                computing[caller] = n, True
        elif verb == "invalidate":
            assert caller.invalidate(tag=n % 2) == OK
            ended = [n % 2, n % 2 + 2]
        elif verb == "remove":
            assert caller.remove(**key) in (HIT, MISS)
            ended = [n]
        elif getattr(caller, verb)(value=value, **key) == OK:
            ended = [n]
        for m in ended:
            latest[m] = [value] if verb in ("put", "add") else []
            computing.update({each: (m, False) for each in computing if computing[each][0] == m})
    assert hits > 100


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
def test_locks_and_counters_outlast_values(hosts, server, policy):
    a, b, _ = hosts
    assert a.add(key="lock", value="mine", ttl=500_000) == OK
    assert a.increment(key="counter", ttl=500_000) == OK
    server("CONFIG", "SET", "maxmemory-policy", policy)
    for key in range(200):
        assert a.put(key=key, value="x" * 64, times=256) == OK
    time.sleep(1.1 if policy == "allkeys-lru" else 0)  # the server dates uses in whole seconds
    a.catch_up()
    server("CONFIG", "SET", "maxmemory", "3mb")
    eventually(lambda: len(server.entries()) < 150)
    assert b.add(key="lock", value="other") == HIT
    assert (b.increment(key="counter"), b.value) == (OK, "2")


def test_only_small_live_locks_stay_among_the_pins(hosts, server):
    a, b, _ = hosts
    assert a.add(key="large", value="x", times=600) == a.add(key="loose", evictable=1) == OK
    assert len(server.entries()) == 2 and b.add(key="large") == b.add(key="loose") == HIT
    for key in range(300):
        assert a.add(key=key, value="brief", ttl=0) == OK
    assert server("HLEN", PINS) < 30


def test_a_counter_that_finds_the_pins_full_gets_a_key_of_its_own(hosts, server):
    a, b, _ = hosts
    assert a.increment(key="early") == OK
    server("EVAL", "for n = 1, 50000 do redis.call('HSET', KEYS[1], n, '') end", 1, PINS)
    assert a.increment(key="late") == OK and len(server.entries()) == 1
    for key in "early", "late":
        assert (b.increment(key=key), b.value) == (OK, "2")
    assert len(server.entries()) == 1


def test_entries_stay_void_if_the_servers_clock_went_back_before_it_lost_its_state(hosts, server):
    a, b, _ = hosts
    ahead = (int(server("TIME")[0]) + 3600) * 10**6
    a.catch_up()
    server("HSET", STATE, "numbers", ahead.to_bytes(8, "little") * 3)
    assert a.put(value="old", tag="t") == a.invalidate(tag="t") == OK
    server("DEL", STATE)
    assert b.read() is None
