"""Standard input: never taken on the command's behalf, and never left out of account."""

import os
import random
import socket
import subprocess
import sys

import pytest
from running import COUNT, finish, python, read_line, sh, until

PIPE = subprocess.PIPE


def socket_pair():
    return [end.detach() for end in socket.socketpair()]


@pytest.fixture(params=["pipe", "file", "socket"])
def source(request, tmp_path):
    """Makes an input of each kind that holds some bytes and then ends."""
    opened = []

    def make(data):
        if request.param == "file":
            path = tmp_path / f"input{len(opened)}"
            path.write_bytes(data)
            opened.append(os.open(path, os.O_RDONLY))
        else:
            reader, writer = os.pipe() if request.param == "pipe" else socket_pair()
            os.write(writer, data)
            os.close(writer)
            opened.append(reader)
        return opened[-1]

    yield make
    for descriptor in opened:
        os.close(descriptor)


@pytest.mark.parametrize("command", [["cat"], ["cat", "-"], sh("cat /dev/stdin")])
def test_a_result_from_input_is_not_stored(run, source, command):
    for data in [b"a", b"b", b"a"]:
        assert run(*command, stdin=source(data)).stdout == data
    assert "--stdin" in run.miss("cat", stdin=source(b"a")).line


@pytest.mark.parametrize(
    "expression, offset",
    [("os.pread(0, 9, 0)", 0), ("os.pread(0, 9, 0)", 1), ("mmap.mmap(0, 0, prot=1)[:]", 0)],
)
def test_a_read_that_leaves_the_offset_alone(run, tmp_path, expression, offset):
    for data in [b"aa", b"bb"]:
        (tmp_path / "input").write_bytes(data)
        with open(tmp_path / "input", "rb", buffering=0) as file:
            file.seek(offset)
            script = f"import mmap, os; os.write(1, {expression})"
            assert run.miss(sys.executable, "-Sc", script, stdin=file).stdout == data


def test_a_command_that_only_takes_the_size(run, source):
    for size in [1, 2, 1]:
        assert run("wc", "-c", stdin=source(bytes(size))).stdout == b"%d\n" % size


@pytest.mark.parametrize("command", [
    ["bash", "-c", "read -t 0 && echo ready || echo silent"],
    python("import select; p = select.poll(); p.register(0, select.POLLIN); print(p.poll(0))"),
    python("import select; p = select.epoll(); p.register(0); print(p.poll(0))"),
    python("import fcntl, termios; print(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))"),
    sh("[ -p /dev/stdin ] && echo pipe"),
])
def test_a_command_that_examines_it_without_reading(run, command):
    reader, writer = os.pipe()
    assert "--stdin" in run.miss(*command, stdin=reader).line
    os.close(reader)
    os.close(writer)


def test_a_poll_of_something_else(run, source):
    run.caches("bash", "-c", "echo a | { read -t 5 line; echo $line; }", stdin=source(b"unread"))


def test_a_slow_producer(run):
    for data in [b"a\n", b"b\n"]:
        process = run.start(*sh("echo started; cat"), stdin=PIPE)
        read_line(process.stdout)
        process.stdin.write(data)
        assert finish(process) == (0, data, b"")


def test_a_result_for_empty_input_is_served_only_for_that(sekali, run, source):
    run.miss("wc", "-c", stdin=source(b""))
    assert run.miss("wc", "-c", stdin=source(b"abc")).stdout == b"3\n"
    assert run.hit("wc", "-c", stdin=source(b"")).stdout == b"0\n"
    run.hit("wc", "-c")
    counters = sekali.stats("wc")
    assert (counters["hits"], counters["misses"]) == (2, 2)


def test_inputs_that_only_look_empty(run):
    run.caches("head", "-c", "5")
    for path, start in [("/proc/version", b"Linux"), ("/dev/zero", bytes(5))]:
        with open(path) as file:
            assert run.miss("head", "-c", "5", stdin=file).stdout == start
    process = run.start("head", "-c", "5", stdin=PIPE)
    until(lambda: open(f"/proc/{process.pid}/task/{process.pid}/children").read())
    process.stdin.write(b"later")
    assert finish(process)[1] == b"later"


def test_unread_input_stays_and_does_not_count(run, source):
    first, second = source(b"-a"), source(b"-b")
    assert os.read(first, 1) == os.read(second, 1)
    run.miss("echo", stdin=first)
    run.hit("echo", stdin=second)
    run.hit("echo")
    assert (os.read(first, 9), os.read(second, 9)) == (b"a", b"b")


def test_only_what_the_command_reads_is_taken(run, source):
    chooser = random.Random(2)
    data = chooser.randbytes(30000)
    for size in [1, 4095, 4096, 4097, chooser.randrange(30000)]:
        given = source(data)
        done = run.miss("dd", "iflag=fullblock", f"bs={size}", "count=1", stdin=given)
        assert (done.stdout, os.read(given, 30000)) == (data[:size], data[size:])


@pytest.mark.parametrize("loop", ["seq 3 | {}", "seq 3 >list; {} <list"])
def test_while_read_keeps_its_input(sekali, run, loop):
    cached = "sekali run --ignore=runs --"
    script = loop.format(f"while read x; do {cached} sh -c '{COUNT}echo $0' $x; done")
    for _ in range(2):
        assert sekali.shell(script).stdout == b"1\n2\n3\n"
    assert run.count() == 3


def test_a_silent_pipe(run):
    reader, writer = os.pipe()
    run.caches("echo", stdin=reader)
    os.close(reader)
    os.close(writer)


def test_a_large_stream_passes_through(run):
    data = random.Random(3).randbytes(5 << 20)
    assert run.miss("cat", input=data).stdout == data


def test_a_terminal_is_not_handed_over(sekali, run, terminal):
    terminal.type(b"typed\n")
    done = run.caches(*sh("test -t 0 && echo terminal; cat"), **terminal.attach("stdin"))
    assert done.stdout == b""
    assert os.read(terminal.slave, 9) == b"typed\n"


@pytest.mark.parametrize("command", [["cat"], ["cat", "/dev/stdin"]])
def test_keyed_by_content(run, source, command):
    for data in [b"a", b"b\0", b""]:
        assert run.miss("--stdin", *command, stdin=source(data)).stdout == data
        again = source(data)
        assert run.hit("--stdin", *command, stdin=again).stdout == data
        assert os.read(again, 9) == b""
        run.hit("--stdin", *command, input=data)
    assert "stdin changed" in run.miss("--stdin", *command, input=b"c").line


def test_keyed_from_the_offset_on(run, tmp_path):
    (tmp_path / "input").write_bytes(b"abc")
    for offset in range(3):
        with open(tmp_path / "input", "rb", buffering=0) as file:
            file.seek(offset)
            assert run.miss("--stdin", "cat", stdin=file).stdout == b"abc"[offset:]


@pytest.mark.parametrize("size", [(1 << 20) - 1, 1 << 20, 3 << 20])
def test_keyed_input_past_what_is_held_in_memory(run, tmp_path, size):
    data = random.Random(size).randbytes(size)
    assert run.caches("--stdin", "cat", input=data, env={"TMPDIR": str(tmp_path)}).stdout == data
    run.miss("--stdin", "cat", input=data[:-1] + b"!!")
    assert not os.listdir(tmp_path)


def test_keyed_input_with_nowhere_to_keep_it(run):
    data = random.Random(4).randbytes(3 << 20)
    assert run.bypass("--stdin", "cat", input=data, env={"TMPDIR": "/nowhere"}).stdout == data


def test_keyed_input_from_a_terminal(run, terminal):
    terminal.type(b"typed\n\x04")
    assert run.miss("--stdin", "cat", **terminal.attach("stdin")).stdout == b"typed\n"


def test_unreadable_keyed_input_does_not_run_the_command(sekali, run):
    done = sekali.shell(f"sekali run --stdin sh -c '{COUNT}' <.")
    assert (done.returncode, run.count()) == (125, 0)
