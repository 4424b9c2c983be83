"""Single flight across hosts."""

import pytest

from fleet import HIT, INTERRUPTED, MISS, OK, SUPERSEDED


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


@pytest.mark.parametrize("end", ["kill", "kill with a child", "abandon"])
def test_an_owner_that_fails_is_replaced(hosts, end):
    a, b, c = hosts
    assert a.begin() == MISS
    if end == "kill with a child":
        a.fork()
    b.start_waiting()
    if end == "abandon":
        a.abandon()
    else:
        a.process.kill()
    assert b.result() == MISS
    c.start_waiting()
    b.commit(value="second")
    assert (c.result(), c.value) == (HIT, "second")


def test_a_thread_that_exits_gives_up_its_claim(host):
    a = host("a", ASAN_OPTIONS="detect_leaks=0")  # its flight is never freed
    assert a.begin_in_thread() == MISS
    assert host("b").begin() == MISS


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
