"""A real server, and hosts that each have a store of their own."""

import contextlib
import os
import select
import socket
import subprocess
import threading
import time

PATIENCE_SECONDS = 60  # only a hang reaches it
SECRET = "correct horse battery staple"
OK, HIT, MISS, BYPASS, INTERRUPTED = 0, 1, 2, 3, -2
TOO_LARGE, SUPERSEDED, NOT_A_COUNTER, UNREACHABLE = -11, -15, -21, -24
PICKLE, INTEGER = 1, 4
STATE, LOG, PINS = "sekali:{0}:state", "sekali:{0}:log", "sekali:{0}:pins"
LEASE_SECONDS = 4


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    """$SEKALI_TEST_SERVER names another program, such as valkey-server."""

    def __init__(self, directory):
        self.directory = directory
        self.path = str(directory / "socket")
        self.address = "unix://" + self.path
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [os.environ.get("SEKALI_TEST_SERVER", "redis-server"), "--port", "0", "--save", "",
             "--bind", "127.0.0.1", "--unixsocket", self.path, "--dir", self.directory],
            stdout=subprocess.DEVNULL)
        eventually(self._connect)

    def _connect(self):
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(self.path):
                return False
            self.stream = connection.makefile("rwb")
        return self("PING") == b"PONG"

    def listen(self, setting="port"):
        """Gives a port on loopback that this server has bound."""
        while True:
            with socket.create_server(("127.0.0.1", 0)) as spare:
                port = spare.getsockname()[1]
            if self("CONFIG", "SET", setting, port) == b"OK":
                return port

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.stream.close()

    def __call__(self, *words):
        self.stream.write(b"*%d\r\n" % len(words))
        for word in words:
            data = word if isinstance(word, bytes) else str(word).encode()
            self.stream.write(b"$%d\r\n%s\r\n" % (len(data), data))
        self.stream.flush()
        return self._reply()

    def _reply(self):
        line = self.stream.readline()
        kind, rest = line[:1], line[1:-2]
        if kind == b"*":
            return [self._reply() for _ in range(int(rest))]
        if kind == b"$":
            return None if int(rest) < 0 else self.stream.read(int(rest) + 2)[:-2]
        return int(rest) if kind == b":" else rest

    def entries(self):
        return self("KEYS", "sekali:{0}:entry:*")

    def claims(self):
        return self("KEYS", "sekali:{0}:claim:*")

    def requests(self):
        return int(self("INFO", "commandstats").split(b"cmdstat_evalsha:calls=")[1].split(b",")[0])


class Proxy:
    """Relays to a server, after `delay` seconds, over a new connection if the server has closed
    the last. Once it is silent it passes nothing on and closes nothing, like a dead machine."""

    def __init__(self, server, path):
        self.server, self.address = server, f"unix://{path}"
        self.is_silent, self.delay = False, 0
        self.sockets = [socket.create_server(str(path), family=socket.AF_UNIX)]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self.sockets[0].accept()[0]:
                self.sockets.append(client)
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        ends = [client]
        with contextlib.suppress(OSError, ValueError):
            while ready := select.select(ends, [], [])[0][-1]:
                data = ready.recv(1 << 20)
                if self.is_silent or (not data and ready is client):
                    return
                if not data:
                    ends.pop()
                elif ready is not client:
                    time.sleep(self.delay)
                    client.sendall(data)
                else:
                    if len(ends) == 1:
                        ends.append(socket.socket(socket.AF_UNIX))
                        self.sockets.append(ends[1])
                        ends[1].connect(self.server.path)
                    ends[1].sendall(data)

    def close(self):
        for each in self.sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


class Host:
    """A process of host.c. Each of its verbs is a method that gives the result."""

    def __init__(self, command, env):
        self.command, self.env = command, env
        self.process = subprocess.Popen(
            [os.environ["SEKALI_HOST"]], env={**command.env, **env}, bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.pending = b""

    def send(self, verb, **options):
        words = [verb, *(f"{name}={value}" for name, value in options.items())]
        self.process.stdin.write(" ".join(words).encode() + b"\n")

    def line(self):
        while b"\n" not in self.pending:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]
            piece = self.process.stdout.read(1 << 20)
            assert piece, self.process.stderr.read()
            self.pending += piece
        line, self.pending = self.pending.split(b"\n", 1)
        return line.decode()

    def result(self):
        while (line := self.line()) == "waiting":
            pass
        result, kind, self.value = line.split(" ", 2)
        self.type = int(kind)
        return int(result)

    def __getattr__(self, verb):
        return lambda **options: self.send(verb, **options) or self.result()

    def read(self, **options):
        return self.value if self.get(**options) == HIT else None

    def start_waiting(self, **options):
        self.send("begin", **options)
        assert self.line() == "waiting"

    def catch_up(self):
        """Every request does that, and a miss makes one."""
        assert self.get(key="absent") == MISS

    def await_server(self):
        eventually(lambda: self.touch(key="absent") == MISS)

    def counter(self, name):
        return self.command.json("stats", env=self.env)["namespaces"]["test"][name]

    def finish(self):
        """Gives what it logged."""
        log = self.process.communicate(timeout=PATIENCE_SECONDS)[1].decode()
        assert self.process.returncode == 0, log
        return log
