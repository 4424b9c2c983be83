"""A server that is down, stopped, restarted, flushed, full or refusing."""

import signal
import time

import pytest

from fleet import HIT, MISS, OK, STATE, UNREACHABLE, eventually


def test_the_store_goes_on_while_the_server_is_down(hosts, server):
    a, _, _ = hosts
    a.put(key="kept", value="kept")
    server.kill()
    assert a.begin() == MISS and a.commit(value="computed") == OK
    assert (a.read(), a.read(key="kept")) == ("computed", "kept")
    assert (a.put(value="put"), a.read()) == (UNREACHABLE, "put")
    assert (a.remove(), a.read()) == (UNREACHABLE, None)
    assert a.add(value="lock") == a.increment() == UNREACHABLE and a.read() is None
    assert a.invalidate(tag="t") == a.clear() == UNREACHABLE
    assert a.counter("upstream_trouble") > 0
    assert len(a.finish().splitlines()) == 1


def test_a_stopped_server_costs_one_call_its_timeout(host, server):
    server.process.send_signal(signal.SIGSTOP)
    a = host("a", SEKALI_UPSTREAM_TIMEOUT="")
    began = time.monotonic()
    assert a.get(repeat=200) == a.begin() == MISS
    assert time.monotonic() - began < 10  # it would be 15 if each call waited
    assert a.commit(value="alone") == OK and "in time" in a.finish()
    server.process.send_signal(signal.SIGCONT)
    again = host("a")
    again.await_server()
    assert again.put(value="shared") == OK and host("b").read() == "shared"


@pytest.mark.parametrize("call", ["conditional delete", "large put", "listed hit"])
def test_the_requests_of_one_call_share_its_timeout(host, proxy, call):
    """Each of these makes two requests, which fit into the timeout only one at a time."""
    a = host("a", SEKALI_UPSTREAM=proxy.address, SEKALI_UPSTREAM_TIMEOUT="500ms")
    assert a.begin() == MISS
    a.record()
    assert a.read(key="one") is a.read(key="two") is None
    assert a.commit(value="listed") == a.put(key="lock", value="mine") == OK
    proxy.delay = 0.3
    if call == "conditional delete":
        assert a.remove(key="lock", value="mine") == UNREACHABLE
    elif call == "large put":
        assert a.put(key="large", value="x" * 64, times=(1 << 16) + 1) == UNREACHABLE
    else:
        assert a.get() == HIT
    assert "in time" in a.finish()


@pytest.mark.parametrize("flood, survivors", [
    (None, ["old", "old"]), ("remove", [None, "old"]), ("invalidate", [None, None])])
def test_removals_are_delivered_after_an_outage(host, server, flood, survivors):
    a, b = host("a"), host("b")
    cut_off = host("a", SEKALI_UPSTREAM=server.address + "-absent")
    keys = [{"key": "deleted"}, {"key": "put"}, {"key": "tagged"}, {"space": "cleared"}, {},
            {"space": "apart"}]
    a.await_server()
    for key in keys:
        assert b.put(value="old", tag=key.get("key", "other"), **key) == OK
    a.finish()
    for other in range(300 if flood else 0):
        getattr(cut_off, flood)(key=other, tag=other)
    assert cut_off.remove(key="deleted") == cut_off.put(key="put", value="new") == UNREACHABLE
    assert cut_off.invalidate(tag="tagged") == cut_off.clear(space="cleared") == UNREACHABLE
    cut_off.finish()
    back = host("a")
    back.await_server()
    b.catch_up()
    for each in back, b:
        assert [each.read(**key) for key in keys] == [None] * 4 + survivors


@pytest.mark.parametrize("event", ["restart", "flush", "eviction"])
def test_a_removal_is_not_lost_with_the_servers_memory(hosts, server, event):
    a, b, c = hosts
    a.put(value="old", tag="t")
    assert b.read() == "old" and server("SAVE") == b"OK"
    a.invalidate(tag="t")
    if event == "restart":
        server.kill()
        server.start()
        assert server.entries()
    else:
        server(*["FLUSHALL"] if event == "flush" else ["DEL", STATE])
        server("SCRIPT", "FLUSH")
    for each in c, b, a:
        each.await_server()
        assert each.read() is None
    assert a.put(value="new") == OK and b.read() == "new"


@pytest.mark.parametrize("info", ["+info", "-info"])
def test_a_restart_is_seen_through_a_proxy_that_stays_connected(host, server, proxy, info):
    server("ACL", "SETUSER", "default", info)
    a = host("a", SEKALI_UPSTREAM=proxy.address)
    assert a.put(value="old") == OK and server("SAVE") == b"OK" and a.remove() == HIT
    server.kill()
    server.start()
    server("ACL", "SETUSER", "default", info)
    assert server.entries() and a.read() is None and a.finish() == ""


def test_a_busy_host_sees_a_failover_to_a_server_that_has_the_script(host, server):
    a = host("a")
    assert a.put(value="old") == OK
    server("HSET", STATE, "server", "another")  # as a replica would have it
    eventually(lambda: a.catch_up() or a.read() is None)


def test_flights_go_on_after_a_restart(hosts, server):
    a, b, _ = hosts
    assert a.begin(key="first") == MISS and a.commit(value="first") == OK
    assert b.begin() == MISS
    a.start_waiting()
    server.kill()
    assert a.result() == MISS
    a.abandon()
    b.abandon()
    server.start()
    a.await_server()
    b.await_server()
    assert a.begin() == MISS
    b.start_waiting()
    a.commit(value="once")
    assert b.result() == HIT


def test_a_full_server_still_takes_removals(hosts, server):
    a, b, _ = hosts
    keys = [{"key": "put"}, {"key": "deleted"}, {"key": "tagged"}]
    for key in keys:
        a.put(value="old", tag=key["key"], **key)
        assert b.read(**key) == "old"
    server("CONFIG", "SET", "maxmemory", 1)
    assert a.put(key="put", value="new") == a.invalidate(tag="tagged") == OK
    assert a.remove(key="deleted") == HIT and a.increment() == UNREACHABLE
    assert a.begin() == MISS and a.commit(value="local") == OK and a.read() == "local"
    b.catch_up()
    assert [b.read(**key) for key in keys] == [None] * 3
    assert a.read(key="put") == "new" and "full" in a.finish()


def test_a_server_that_refuses_the_script_fails_no_computation(host, server):
    server("ACL", "SETUSER", "default", "-evalsha")
    a = host("a")
    assert a.begin() == MISS and a.commit(value="local") == OK and a.read() == "local"
    assert "NOPERM" in a.finish()
