"""What someone who can write to the server, or stand in for it, cannot do."""

import random
import re
import socket
import struct
import threading
from pathlib import Path

from fleet import BYPASS, HIT, INTEGER, MISS, OK, PICKLE, SECRET, UNREACHABLE

COUNT_SIZE_AT, RECORD_AT = 52, 64  # in an entry with no count, and no tag but its namespace's


def test_records_that_are_changed_or_swapped_are_misses(hosts, server):
    a, b, _ = hosts
    a.put(key="other", value="other", type=PICKLE)
    other, = server.entries()
    a.put(value="mine", type=PICKLE)
    entry, = set(server.entries()) - {other}
    head, record = server("GET", entry)[:RECORD_AT], server("GET", entry)[RECORD_AT:]
    forged = [record[:at] + bytes([record[at] ^ 1]) + record[at + 1:] for at in range(len(record))]
    for each in *forged, record[:-1], record + b"x", server("GET", other)[RECORD_AT:]:
        server("SET", entry, head + each)
        assert b.read() is None
    assert b.counter("upstream_trouble") == len(forged) + 3
    assert b.begin() == MISS and b.commit(value="mended") == OK and hosts[2].read() == "mended"


def test_a_count_is_only_ever_an_integer(hosts, server):
    a, b, _ = hosts
    a.put(value="mine", type=PICKLE)
    entry, = server.entries()
    head = bytearray(server("GET", entry)[:RECORD_AT])

    def read_count(count, size=None):
        struct.pack_into("<I", head, COUNT_SIZE_AT, size or len(count))
        server("SET", entry, bytes(head) + count)
        return b.read()

    for count in b"cos\nsystem\n", b"1 ", b"1\0", b"", b"9" * 19:
        assert read_count(count) is None
    assert read_count(b"12", size=2**32 - 1) is None
    assert (read_count(b"12"), b.type) == ("12", INTEGER)
    server("DEL", entry)
    server("RPUSH", entry, "of another type")
    assert hosts[2].begin() == MISS and hosts[2].counter("upstream_trouble") == 0


def test_another_secret_reads_nothing(host):
    host("a").put(value="mine")
    stranger = host("b", SEKALI_UPSTREAM_SECRET=SECRET.upper())
    assert stranger.read() is None and "secret" in stranger.finish()


def test_wrong_settings_bypass_and_say_why(host, server):
    for changes in ({"SEKALI_UPSTREAM_SECRET": ""}, {"SEKALI_UPSTREAM_SECRET": "hunter2"},
                    {"SEKALI_UPSTREAM": "hunter2"}, {"SEKALI_UPSTREAM_TIMEOUT": "soon"}):
        a = host("a", **changes)
        assert a.begin() == BYPASS
        log = a.finish()
        assert f"{next(iter(changes))}: " in log and "hunter2" not in log
    assert server("KEYS", "*") == []


def test_the_manuals_user_can_do_it_all(host, server):
    manual = (Path(__file__).parents[2] / "docs/upstream.md").read_text()
    rules = re.search(r"user sekali on >PASSWORD (.*)", manual)[1].split()
    assert server("ACL", "SETUSER", "web", "on", ">p@ss/word", *rules) == b"OK"
    server("SELECT", 2)
    server("SET", "theirs", "untouched")
    port = server.listen()
    a = host("a", SEKALI_UPSTREAM=f" REDIS://web:p%40ss%2Fword@localhost:{port}/2\n")
    b = host("b", SEKALI_UPSTREAM=f"redis://web:p@ss/word@127.0.0.1:{port}/2")
    assert a.clear() == OK and a.begin(tag="t") == MISS
    b.start_waiting()
    assert a.commit(value="shared") == OK and b.result() and b.value == "shared"
    assert a.invalidate(tag="t") == a.increment() == a.increment() == OK
    assert a.touch(ttl=500_000) == a.remove() == HIT and a.finish() == b.finish() == ""
    assert server("ACL", "LOG") == []
    assert [key for key in server("KEYS", "*") if not key.startswith(b"sekali:")] == [b"theirs"]
    wrong = host("c", SEKALI_UPSTREAM=f"redis://web:hunter2@127.0.0.1:{port}")
    assert wrong.begin() == MISS and wrong.commit(value="alone") == OK
    log = wrong.finish()
    assert "WRONGPASS" in log and "hunter2" not in log


def test_a_script_declares_its_keys_and_all_are_in_one_slot(host, server):
    host("a").finish()
    cut_off = host("a", SEKALI_UPSTREAM=server.address + "-absent")
    assert cut_off.invalidate(tag="t") == cut_off.remove(key="unsent") == UNREACHABLE
    assert server("MONITOR") == b"OK"
    a = host("a")
    a.await_server()
    assert a.begin(tag="t") == MISS and a.commit(value="1") == a.increment() == OK
    assert a.put(value="put") == a.add(key="lock") == a.clear() == OK and a.remove() == MISS
    used = set()
    for line in iter(server.stream.readline, b""):
        keys = set(re.findall(rb'"(sekali:[^"]*)"', line))
        if b" lua] " not in line:
            declared = re.match(rb'.*?"EVALSHA" "\w+" "(\d+)" (.*)', line)
            declared = set(re.findall(rb'"(.*?)"', declared[2])[:int(declared[1])])
        assert keys <= declared
        used |= keys
        if b'"UNLINK"' in line:
            break
    assert len(used) >= 9 and all(key.startswith(b"sekali:{0}:") for key in used)


def test_no_reply_gives_a_value_or_a_crash(host, store):
    dice = random.Random(1)
    items = [b":0\r\n", b":2\r\n", b":-1\r\n", b":9223372036854775807\r\n", b"$0\r\n\r\n",
             b"$-1\r\n", b"+OK\r\n", b"-ERR hunter2\r\n", b"*1\r\n:1\r\n", b"?\r\n"]

    def reply(trial):
        if trial < 3:
            return [b"*2147483647\r\n", b"$999999999\r\n" + b"x" * (8 << 20), b""][trial]
        noise = [dice.randbytes(dice.choice([3, 8, 56, 112])) for _ in range(3)]
        noise.append(dice.randbytes(48) + struct.pack("<II", 8, dice.randrange(99)) + noise[0] * 9)
        pool = items + [b"$%d\r\n%s\r\n" % (len(each), each) for each in noise] * 2
        parts = ([b":2\r\n"] * 3 + [pool[-1]])[:dice.choice([0, 3, 4, 4])]
        parts += dice.choices(pool, k=dice.randrange(9))
        return b"*%d\r\n" % len(parts) + b"".join(parts)

    def serve(listener, trial):
        with listener, listener.accept()[0] as connection:
            try:
                while connection.recv(1 << 16):
                    if data := reply(trial):
                        connection.sendall(data)
                    else:
                        break
            except OSError:
                pass  # the host has hung up

    for trial in range(40):
        path = str(store.parent / f"mock{trial}")
        listener = socket.create_server(path, family=socket.AF_UNIX)
        thread = threading.Thread(target=serve, args=(listener, trial), daemon=True)
        thread.start()
        a = host(f"s{trial}", SEKALI_UPSTREAM="unix://" + path)
        assert a.get(repeat=5) == MISS
        assert "hunter2" not in a.finish()
        thread.join()
