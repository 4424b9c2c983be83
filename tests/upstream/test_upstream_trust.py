"""What someone who can write to the server, or stand in for it, cannot do."""

import random
import socket
import threading

from fleet import BYPASS, INTEGER, MISS, OK, PICKLE, SECRET


def test_records_that_are_changed_or_swapped_are_misses(hosts, server):
    a, b, _ = hosts
    a.put(key="other", value="other", type=PICKLE)
    other, = server.entries()
    a.put(value="mine", type=PICKLE)
    entry, = set(server.entries()) - {other}
    record = server("HGET", entry, "record")
    forged = [record[:at] + bytes([record[at] ^ 1]) + record[at + 1:] for at in range(len(record))]
    for each in *forged, record[:-1], record + b"x", server("HGET", other, "record"):
        server("HSET", entry, "record", each)
        assert b.read() is None
    assert b.counter("upstream_trouble") == len(forged) + 3
    assert b.begin() == MISS and b.commit(value="mended") == OK and hosts[2].read() == "mended"


def test_a_count_is_only_ever_an_integer(hosts, server):
    a, b, _ = hosts
    a.put(value="mine", type=PICKLE)
    entry, = server.entries()
    for count in "cos\nsystem\n", "1 ", "1\0", "", "9" * 19:
        server("HSET", entry, "record", "", "count", count)
        assert b.read() is None
    server("HSET", entry, "count", "12")
    assert (b.read(), b.type) == ("12", INTEGER)
    server("SET", entry, "of another type")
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


def test_a_user_confined_to_the_prefix_can_do_it_all(host, server):
    server("ACL", "SETUSER", "web", "on", ">p@ss/word", "~sekali:*", "&sekali:*", "+@all",
           "-@dangerous", "+info")
    server("SELECT", 2)
    server("SET", "theirs", "untouched")
    port = server.listen()
    a = host("a", SEKALI_UPSTREAM=f" REDIS://web:p%40ss%2Fword@localhost:{port}/2\n")
    b = host("b", SEKALI_UPSTREAM=f"redis://web:p@ss/word@127.0.0.1:{port}/2")
    assert a.clear() == OK and a.begin(tag="t") == MISS
    b.start_waiting()
    assert a.commit(value="shared") == OK and b.result() and b.value == "shared"
    assert a.invalidate(tag="t") == a.increment() == OK and a.finish() == ""
    assert [key for key in server("KEYS", "*") if not key.startswith(b"sekali:")] == [b"theirs"]
    wrong = host("c", SEKALI_UPSTREAM=f"redis://web:hunter2@127.0.0.1:{port}")
    assert wrong.begin() == MISS and wrong.commit(value="alone") == OK
    log = wrong.finish()
    assert "WRONGPASS" in log and "hunter2" not in log


def test_no_reply_gives_a_value_or_a_crash(host, store):
    dice = random.Random(1)
    items = [b":0\r\n", b":2\r\n", b":-1\r\n", b":9223372036854775807\r\n", b"$0\r\n\r\n",
             b"$-1\r\n", b"+OK\r\n", b"-ERR hunter2\r\n", b"*1\r\n:1\r\n", b"?\r\n"]

    def reply(trial):
        if trial < 3:
            return [b"*2147483647\r\n", b"$999999999\r\n" + b"x" * (8 << 20), b""][trial]
        noise = [dice.randbytes(dice.choice([3, 8, 56, 112])) for _ in range(4)]
        pool = items + [b"$%d\r\n%s\r\n" % (len(each), each) for each in noise] * 2
        parts = [b":2\r\n", pool[-1], b":2\r\n"][:dice.choice([0, 3, 3])]
        parts += dice.choices(pool, k=dice.randrange(9))
        return b"*%d\r\n" % len(parts) + b"".join(parts)

    def serve(listener, trial):
        with listener, listener.accept()[0] as connection:
            try:
                while request := connection.recv(1 << 16):
                    if b"EVALSHA" not in request:
                        connection.sendall(b"$2\r\nab\r\n")
                    elif data := reply(trial):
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
