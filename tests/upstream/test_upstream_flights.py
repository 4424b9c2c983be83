"""Single flight across hosts."""

import time

import pytest

from fleet import HIT, INTERRUPTED, LEASE_SECONDS, MISS, OK, SUPERSEDED


@pytest.mark.parametrize("ttl", [0, 500_000])
def test_one_host_computes_for_all(hosts, ttl):
    a, b, c = hosts
    assert a.begin(ttl=ttl) == MISS
    b.start_waiting(ttl=ttl)
    c.start_waiting(ttl=ttl)
    assert a.commit(value="once") == OK
    assert [(each.result(), each.value) for each in (b, c)] == [(HIT, "once")] * 2
    assert (b.counter("coalesced"), b.counter("misses")) == (1, 0)


def test_hosts_that_start_together_compute_once(host):
    callers = [host(name) for name in "aabbcc"]
    for key in range(10):
        for each in callers:
            each.send("begin", key=key)
        lines = [each.line() for each in callers]
        owner, = (each for each, line in zip(callers, lines) if line != "waiting")
        assert owner.commit(value="once") == OK
        assert [each.result() for each in callers if each is not owner] == [HIT] * 5


def test_an_owner_that_gives_up_is_replaced(hosts):
    a, b, c = hosts
    assert a.begin() == MISS
    b.start_waiting()
    a.abandon()
    assert b.result() == MISS
    c.start_waiting()
    b.commit(value="second")
    assert (c.result(), c.value) == (HIT, "second")


def test_a_claim_lasts_as_long_as_its_owner_and_its_host(host, proxy, server):
    """The cases share one test, since each takes a whole lease."""
    living, killed = host("a"), host("a")
    exiting = host("a", ASAN_OPTIONS="detect_leaks=0")  # its flight is never freed
    vanishing = host("v", SEKALI_UPSTREAM=proxy.address)
    assert living.begin(key="living") == killed.begin(key="killed") == MISS
    killed.fork()
    assert exiting.begin_in_thread(key="exited") == vanishing.begin(key="vanished") == MISS
    waiters = {key: host("b") for key in ("living", "killed", "exited", "vanished")}
    for key, waiter in waiters.items():
        waiter.start_waiting(key=key)
    patient = waiters.pop("living")
    proxy.is_silent = True
    killed.process.kill()
    began = time.monotonic()
    assert [waiter.result() for waiter in waiters.values()] == [MISS] * 3
    assert time.monotonic() - began < 2 * LEASE_SECONDS
    assert len(server.claims()) == 4
    assert living.commit(value="once") == OK and (patient.result(), patient.value) == (HIT, "once")


def test_a_killed_owner_is_replaced_at_once_on_its_own_host(host, server):
    first, second = host("a"), host("a")
    assert first.begin() == MISS
    first.process.kill()
    first.process.wait()
    server("PERSIST", *server.claims())
    assert second.begin() == MISS


def test_a_waiter_goes_ahead_if_the_server_goes_silent(host, proxy):
    assert host("a").begin() == MISS
    b = host("b", SEKALI_UPSTREAM=proxy.address, SEKALI_UPSTREAM_TIMEOUT="500ms")
    b.start_waiting()
    proxy.is_silent = True
    assert b.result() == MISS and b.commit(value="alone") == OK and "in time" in b.finish()


def test_a_wait_can_run_out_or_be_interrupted(hosts):
    a, b, c = hosts
    assert a.begin() == MISS
    assert b.begin(impatient=1) == INTERRUPTED
    assert b.begin(wait=30) == c.begin(wait=0) == MISS
    assert b.counter("wait_timeouts") == 1


def test_waiters_go_ahead_together_if_the_result_is_too_large(hosts):
    a, b, c = hosts
    assert a.begin() == MISS
    b.start_waiting()
    c.start_waiting()
    assert a.commit(value="x" * 64, times=1 << 17) == OK
    assert b.result() == c.result() == MISS


def test_a_removal_elsewhere_ends_a_computation(hosts):
    a, b, c = hosts
    assert a.begin() == MISS
    b.remove()
    assert a.commit(value="old") in (OK, SUPERSEDED)
    assert a.read() is c.read() is None


def test_a_stale_value_is_served_while_another_host_refreshes_it(hosts):
    a, b, _ = hosts
    a.put(value="stale", ttl=0, stale=500_000)
    assert a.begin(stale=500_000) == MISS
    assert (b.begin(stale=500_000), b.value) == (HIT, "stale")
    a.commit(value="fresh")
    assert (b.begin(stale=500_000), b.value) == (HIT, "fresh")


def test_a_forced_result_replaces_every_copy(hosts):
    a, b, _ = hosts
    a.put(value="old")
    assert b.read() == "old" and a.begin(force=1) == MISS
    a.commit(value="new")
    b.catch_up()
    assert a.read() == b.read() == "new"


def test_a_value_that_the_caller_cannot_use_is_computed(hosts):
    a, b, _ = hosts
    a.put(value="odd")
    assert b.get(refuse="odd") == b.begin(refuse="odd") == MISS
