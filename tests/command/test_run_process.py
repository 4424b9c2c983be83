"""Streams, statuses and signals are as they would be without the cache."""

import os
import random
import signal
import subprocess
import sys

import pytest
from running import COUNT, Gate, attach_interruptible, finish, is_running, read_line, sh, until
from running import write_program

# Says which signals it gets, and exits 0 when the gate opens.
TRAPPER = """
import os, signal
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1:
    signal.signal(number, lambda number, _: os.write(1, b"got %d\\n" % number))
os.write(1, b"ready\\n")
os.read(os.open("gate", os.O_RDONLY), 1)
"""


def test_output_is_live_and_replayed_in_order(run, gate):
    command = sh(f"echo 1; {Gate.WAIT}echo 2 >&2; {Gate.WAIT}echo 3")
    process = run.start(*command)
    for stream, line in [(process.stdout, b"1\n"), (process.stderr, b"2\n")]:
        assert read_line(stream) == line
        gate.open()
    assert finish(process) == (0, b"3\n", b"")
    assert finish(run.start(*command, stderr=subprocess.STDOUT)) == (0, b"1\n2\n3\n", None)


def test_megabytes_of_any_bytes_on_both_streams(run, tmp_path):
    out, err = (random.Random(seed).randbytes(3 << 20) for seed in (1, 2))
    (tmp_path / "out").write_bytes(out)
    (tmp_path / "err").write_bytes(err)
    done = run.caches(*sh("cat out & cat err >&2; wait"))
    assert (done.stdout, done.stderr) == (out, err)


def test_no_output_at_all(run):
    assert run.caches("true").stdout == b""


def test_a_reader_that_does_not_block(sekali):
    for _ in range(2):
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        process = sekali.start("run", "head", "-c", "1000000", "/dev/zero", stdout=writer)
        os.close(writer)
        with open(reader, "rb") as stream:
            assert stream.read() == bytes(1000000)
        assert finish(process)[0] == 0
    assert sekali.stats()["hits"] == 1


def test_head_cuts_silently(sekali):
    script = "sekali run seq 200000 | head -1; echo ${PIPESTATUS[0]}"
    for entries in range(2):
        done = sekali.shell(script)
        assert (done.stdout, done.stderr) == (b"1\n141\n", b"")
        assert sekali.stats()["entries"] == entries
        assert sekali("run", "seq", "200000").stdout.endswith(b"\n200000\n")


def test_a_cut_result_is_not_stored_even_with_status_zero(sekali):
    done = sekali.shell("sekali run sh -c 'seq 200000; true' | head -1; echo ${PIPESTATUS[0]}")
    assert (done.stdout, sekali.stats()["entries"]) == (b"1\n0\n", 0)


def test_lost_output_is_a_failure(sekali):
    for _ in ["miss", "hit"]:
        with open("/dev/full", "w") as full:
            assert b"No space" in sekali("run", "echo", stdout=full, status=125).stderr
        sekali("run", "echo")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1"])
def test_a_trapped_signal_is_forwarded_and_waited_for(sekali, run, gate, name):
    number = signal.Signals[name]
    process = run.start(
        sys.executable, "-Sc", TRAPPER, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    read_line(process.stdout)
    process.send_signal(number)
    assert read_line(process.stdout) == b"got %d\n" % number
    assert process.poll() is None
    gate.open()
    assert finish(process) == (0, b"", b"")
    assert sekali.stats()["entries"] == 0


def test_ctrl_c_arrives_once(sekali, run, gate, terminal):
    process = run.start(sys.executable, "-Sc", TRAPPER, **attach_interruptible(terminal))
    terminal.expect(b"ready")
    terminal.type(b"\x03")
    terminal.expect(b"got 2")
    process.terminate()  # forwarded after any second SIGINT would be
    terminal.expect(b"got 15")
    gate.open()
    assert finish(process)[0] == 0
    assert terminal.read().count(b"got 2") == 1
    assert sekali.stats()["entries"] == 0


def test_ctrl_c_ends_a_shell_loop(sekali, gate, terminal):
    script = f"for x in 1 2; do sekali run sh -c 'echo ready; {Gate.WAIT}'; done"
    options = attach_interruptible(terminal)
    shell = subprocess.Popen(["bash", "-c", script], env=sekali.env, cwd=sekali.cwd, **options)
    terminal.expect(b"ready")
    terminal.type(b"\x03")
    assert finish(shell)[0] == -signal.SIGINT


def test_a_signal_ends_it_while_the_reader_is_stalled(run):
    process = run.start("yes")
    until(lambda: "pipe_write" in open(f"/proc/{process.pid}/wchan").read())
    process.terminate()
    until(lambda: process.poll() is not None)
    assert process.returncode == -signal.SIGTERM


def test_killing_it_kills_the_command(run, gate):
    process = run.start(*sh("echo $$; " + Gate.WAIT))
    command = int(read_line(process.stdout))
    process.kill()
    until(lambda: not is_running(command))


def test_the_command_inherits_what_it_would_have(sekali):
    def prepare():
        for number in signal.SIGHUP, signal.SIGCHLD:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    options = {"preexec_fn": prepare, "env": sekali.env, "stdin": subprocess.DEVNULL}
    for command in [["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]]:
        plain = subprocess.check_output(command, **options)
        for option in ["--force", "--declared-only", "--store=/dev/null/unusable"]:
            done = sekali("run", option, *command, **options)
            assert done.stdout == plain


@pytest.mark.parametrize("name, status", [("TERM", 143), ("KILL", 137), ("SEGV", 139)])
def test_death_by_signal(sekali, name, status):
    script = f"ulimit -c 0; sekali run --cache-exit 0,{status} sh -c 'kill -{name} $$'; echo $?"
    assert sekali.shell(script).stdout == b"%d\n" % status
    assert sekali.stats()["entries"] == 0


def test_commands_that_cannot_start(sekali, tmp_path):
    (tmp_path / "plain").write_text("echo")
    (tmp_path / "dos").write_bytes(b"#!/bin/sh\r\necho\r\n")
    (tmp_path / "dos").chmod(0o755)
    for word, status, cause in [
        ("no-such-command", 127, b"command not found"),
        ("", 127, b"command not found"),
        ("ls | wc", 127, b"sh -c"),
        ("./missing", 127, b"No such file"),
        ("./dos", 127, b"interpreter"),
        ("./plain", 126, b"Permission denied"),
        ("plain", 126, b"Permission denied"),
        ("/tmp", 126, b"Is a directory"),
    ]:
        done = sekali("run", "--cache-exit", "1,126,127", word, status=status, env={"PATH": "."})
        assert cause in done.stderr
    assert sekali.stats()["entries"] == 0


def test_a_script_that_is_no_longer_executable(sekali, run, tmp_path):
    write_program(tmp_path / "job", "echo")
    run.caches("./job")
    (tmp_path / "job").chmod(0o644)
    sekali("run", "./job", status=126)


def test_a_script_without_an_interpreter_line(run, tmp_path):
    (tmp_path / "job").write_text("echo $1")
    (tmp_path / "job").chmod(0o755)
    assert run.caches("./job", "a").stdout == b"a\n"


def test_a_background_child_that_holds_the_output(sekali, run, gate):
    process = run.start(*sh(f"({Gate.WAIT}echo late) & echo early"))
    until(lambda: process.poll() is not None)
    assert sekali.stats()["entries"] == 0
    gate.open()
    assert finish(process) == (0, b"early\nlate\n", b"")


@pytest.mark.parametrize("killed", [False, True])
def test_a_background_child_outlives_it_unharmed(sekali, run, gate, tmp_path, killed):
    os.mkfifo(tmp_path / "hold")
    script = f"({Gate.WAIT}ls gate >late) >/dev/null 2>&1 & echo started; "
    process = run.start("-v", *sh(script + "read _ <hold" * killed))
    read_line(process.stdout)
    if killed:
        process.kill()
    assert killed != (b"left a background process" in finish(process)[2])
    gate.open()
    until(lambda: (tmp_path / "late").exists() and (tmp_path / "late").read_text() == "gate\n")
    assert sekali.stats()["entries"] == 0


def test_job_control(run, gate, terminal, sekali):
    shell = subprocess.Popen(
        ["bash", "--norc", "-i"], env=sekali.env, cwd=sekali.cwd, **terminal.attach()
    )
    terminal.type(b"sekali run sh -c 'echo rea\"\"dy; read _ <gate; ls gate | tr a-z A-Z'\n")
    terminal.expect(b"ready")
    terminal.type(b"\x1a")
    terminal.expect(b"Stopped")
    gate.open()
    terminal.type(b"fg; exit\n")
    terminal.expect(b"GATE")
    assert shell.wait() == 0


def test_ttl_and_force(run):
    command = sh(COUNT + "wc -c <runs")
    run.caches(*command)
    run.hit("--ttl", "1h", *command)
    assert "expired" in run.miss("--ttl", "0", *command).line
    assert run.miss("--force", *command).stdout == b"3\n"
    assert run.hit(*command).stdout == b"3\n"


def test_verify_finds_a_missing_input(sekali, run, tmp_path):
    (tmp_path / "hidden").write_text("a")
    command = ["--declared-only", *sh("cat hidden")]
    run.miss(*command)
    assert "the same" in run.miss("--verify", *command).line
    assert sekali.json("doctor")["findings"] == []
    (tmp_path / "hidden").write_text("b")
    done = sekali("run", "--verify", *command)
    assert done.stdout == b"b" and b"missing from the key" in done.stderr
    assert [found["kind"] for found in sekali.json("doctor", status=1)["findings"]] == ["impure"]


def test_verify_ignores_how_the_streams_interleave(sekali, run, gate):
    command = sh(f"echo 1 >&$FIRST; {Gate.WAIT}echo 1 >&$((3 - FIRST))")
    for first in "12":
        process = run.start("--verify", "--ignore-env=FIRST", *command, env={"FIRST": first})
        read_line(process.stdout if first == "1" else process.stderr)
        gate.open()
        assert b"sekali" not in finish(process)[2]
    counters = sekali.stats()
    assert (counters["verified"], counters["verify_mismatches"]) == (1, 0)
