"""One computation for many callers, and refreshing in the background."""

import fcntl
import os
import signal
import subprocess

import pytest
from running import COUNT, Gate, finish, is_running, is_waiting, read_line, sh, until
from running import until_waiting

GATED = sh(COUNT + Gate.WAIT + "echo result")
STALE = ["--ttl", "1ms", "--stale", "1h"]


def start_crowd(run, *words, waiters=3):
    owner = run.start(*words)
    until(lambda: run.count() == 1)
    others = [run.start(*words) for _ in range(waiters)]
    until_waiting(*others)
    return owner, others


def test_32_processes_compute_once(sekali, run, gate):
    crowd = [run.start(*GATED) for _ in range(32)]
    until(lambda: run.count() == 1)
    gate.open(32)
    assert [finish(process) for process in crowd] == [(0, b"result\n", b"")] * 32
    assert (run.count(), sekali.stats()["hits"]) == (1, 31)


def test_different_keys_do_not_wait_for_each_other(run, gate):
    run.miss("echo")
    crowd = [run.start(*GATED, str(number)) for number in range(64)]
    until(lambda: run.count() == 64)
    run.hit("echo")
    gate.open(64)
    assert {finish(process) for process in crowd} == {(0, b"result\n", b"")}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_one_waiter_takes_over(run, gate, number):
    command = sh(f"[ -e runs ] || {{ (read _ <survivor) >/dev/null 2>&1 & }}; {GATED[2]}")
    os.mkfifo(run.sekali.cwd / "survivor")
    survivor = os.open(run.sekali.cwd / "survivor", os.O_RDWR)
    owner, others = start_crowd(run, *command)
    owner.send_signal(number)
    until(lambda: run.count() == 2)
    assert finish(owner)[0] == -number
    gate.open(3)
    assert {finish(process) for process in others} == {(0, b"result\n", b"")}
    assert run.count() == 2
    os.close(survivor)


def test_one_waiter_takes_over_from_a_failure(run, gate):
    owner, others = start_crowd(run, *sh(f"{GATED[2]}; [ $(wc -c <runs) != 1 ]"))
    gate.open()
    assert finish(owner)[0] == 1
    until(lambda: run.count() == 2)
    until(lambda: sum(map(is_waiting, others)) == 2)
    gate.open()
    assert {finish(process) for process in others} == {(0, b"result\n", b"")}
    assert run.count() == 2


def test_waiters_share_a_result_that_made_its_own_directory(run, gate):
    owner, others = start_crowd(run, *sh(f"{GATED[2]}; mkdir made"))
    gate.open()
    assert {finish(process) for process in [owner, *others]} == {(0, b"result\n", b"")}
    assert run.miss(*sh("mkdir made"), status=1) and run.count() == 1


def test_a_waiter_with_other_inputs_computes_for_itself(run, gate, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "in").write_text(name)
    words = ["--any-cwd", "--ignore=../runs", "--ignore=../gate"]
    words += sh("echo >>../runs; read _ <../gate; cat in")
    owner = run.start(*words, cwd=tmp_path / "a")
    until(lambda: run.count() == 1)
    waiter = run.start(*words, cwd=tmp_path / "b")
    until_waiting(waiter)
    gate.open(2)
    assert [finish(process)[1] for process in [owner, waiter]] == [b"a", b"b"]


def test_two_runs_that_nest_two_keys_in_opposite_order(run, gate, tmp_path):
    (tmp_path / "job").write_text(
        f'[ "$INNER" ] && exit; {COUNT}{Gate.WAIT}'
        "INNER=1 sekali run --ignore=runs --ignore=gate --ignore-env=INNER sh job $((3 - $1))"
    )
    both = [run.start("--ignore-env=INNER", "sh", "job", key) for key in "12"]
    until(lambda: run.count() == 2)
    gate.open(2)
    assert [finish(process)[0] for process in both] == [0, 0]


def test_an_owner_that_is_blocked_on_the_waiters_lock(sekali, run, tmp_path):
    words = sh(COUNT + '[ "$HELD" ] || flock lock true')
    with open(tmp_path / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        owner = run.start("--ignore-env=HELD", *words)
        until(lambda: run.count() == 1)
        run.miss("--ignore-env=HELD", *words, env={"HELD": "1"})
    assert finish(owner)[0] == 0


@pytest.mark.parametrize("ending", ["date >/dev/null", "head -c 3000000 /dev/zero"])
def test_all_go_ahead_after_a_result_that_is_not_kept(run, gate, ending):
    owner, others = start_crowd(run, "--max-size", "4M", *sh(COUNT + Gate.WAIT + ending))
    gate.open()
    finish(owner)
    until(lambda: run.count() == 4)
    gate.open(3)
    assert len({finish(process) for process in others}) == 1


def test_all_go_ahead_once_the_command_reads_its_input(run, gate):
    command = sh(COUNT + "read line; " + Gate.WAIT)
    owner = run.start(*command, stdin=subprocess.PIPE)
    until(lambda: run.count() == 1)
    waiter = run.start(*command)
    until_waiting(waiter)
    owner.stdin.write(b"\n")
    until(lambda: run.count() == 2)


def test_a_stopped_owner_is_waited_for_until_the_deadline(run, gate):
    owner, _ = start_crowd(run, *GATED, waiters=0)
    owner.send_signal(signal.SIGSTOP)
    gate.open(2)
    assert run.miss("--wait", "50ms", *GATED).stdout == b"result\n"
    owner.send_signal(signal.SIGCONT)
    assert finish(owner) == (0, b"result\n", b"")


def test_waiters_get_a_result_whose_ttl_is_over(run, gate):
    owner, others = start_crowd(run, "--ttl", "0", *GATED)
    gate.open(4)
    assert {finish(process) for process in others} == {(0, b"result\n", b"")}
    assert run.count() == 1


def test_a_command_nested_in_itself(run, tmp_path):
    (tmp_path / "job").write_text('[ "$INNER" ] || INNER=1 sekali run sh job; echo "in $INNER"')
    assert run.miss("sh", "job").stdout == b"in 1\nin \n"


@pytest.mark.parametrize("first, second", [("true", "sleep 0.1"), ("sleep 0.1", "true")])
def test_one_command_twice_in_a_pipeline(sekali, first, second):
    stages = f"({first}; sekali run cat <list) | tac | ({second}; sekali run cat)"
    done = sekali.shell(f"seq 100000 >list; {stages} | wc -l")
    assert done.stdout == b"100000\n"


def test_a_waiter_on_a_terminal_sees_whom_it_waits_for(run, gate, terminal):
    run.sekali.env["TERM"] = "xterm"  # it is in the key
    owner, _ = start_crowd(run, *GATED, waiters=0)
    waiter = run.start(*GATED, **terminal.attach())
    terminal.expect(b"for process %d" % owner.pid)
    gate.open()
    assert terminal.expect(b"result\r\n").endswith(b"\r\x1b[Kresult\r\n")
    assert finish(waiter)[0] == 0


def test_a_waiter_can_be_ended(run, gate):
    owner, [waiter] = start_crowd(run, *GATED, waiters=1)
    waiter.terminate()
    assert finish(waiter) == (-signal.SIGTERM, b"", b"")
    gate.open()
    assert finish(owner)[0] == 0


def stale_hit(run, *words, **options):
    """Hits until the result is past its TTL, which takes a millisecond."""
    while "stale" not in (done := run.hit(*STALE, *words, **options)).line:
        pass
    return done


def test_stale_answers_at_once_and_refreshes_once(sekali, run, gate):
    command = sh(COUNT + Gate.WAIT + "wc -c <runs")
    gate.open()
    run.miss(*STALE, *command)
    assert {stale_hit(run, *command).stdout for _ in range(4)} == {b"1\n"}
    until(lambda: run.count() == 2)
    until(lambda: len(processes_in(sekali.cwd)) == 3)  # refresh, standby and command
    gate.open()
    until(lambda: not processes_in(sekali.cwd))
    assert (run.count(), sekali.stats()["misses"]) == (2, 1)
    gate.open()
    assert stale_hit(run, *command).stdout == b"2\n"
    until(lambda: not processes_in(sekali.cwd))


def processes_in(directory):
    def works_there(pid):
        try:
            return os.readlink(f"/proc/{pid}/cwd") == str(directory) and is_running(pid)
        except OSError:
            return False

    return [pid for pid in os.listdir("/proc") if pid.isdigit() and works_there(pid)]


def test_a_failed_refresh_keeps_the_old_result_within_the_bound(sekali, run):
    command = sh(COUNT + "echo $STATUS; exit $STATUS")
    command = ["--ignore-env=STATUS", *command]
    run.miss(*STALE, *command, env={"STATUS": "0"})
    for runs in [2, 3]:
        assert stale_hit(run, *command, env={"STATUS": "1"}).stdout == b"0\n"
        until(lambda: not processes_in(sekali.cwd))
        assert run.count() == runs
    run.miss("--ttl", "1ms", "--stale", "1ms", *command, env={"STATUS": "1"}, status=1)


def test_a_refresh_takes_neither_input_nor_descriptors(sekali, run, gate):
    command = sh(COUNT + Gate.WAIT + "wc -c <runs")
    gate.open()
    (stdin, feed), (held, holder) = os.pipe(), os.pipe()
    os.write(feed, b"mine")
    run.miss(*STALE, *command, stdin=stdin)
    stale_hit(run, *command, stdin=stdin, pass_fds=[holder])
    os.close(holder)
    with open(held, "rb") as stream:
        assert read_line(stream) == b""
    gate.open(2)
    until(lambda: not processes_in(sekali.cwd))
    assert stale_hit(run, *command, stdin=stdin).stdout == b"2\n"
    assert os.read(stdin, 9) == b"mine"
    until(lambda: not processes_in(sekali.cwd))
    os.close(stdin)
    os.close(feed)


def test_a_refresh_gets_the_keyed_input(sekali, run):
    words = ["--stdin", *sh(COUNT + "cat; wc -c <runs")]
    run.miss(*STALE, *words, input=b"run ")
    for expected in [b"run 1\n", b"run 2\n"]:
        assert stale_hit(run, *words, input=b"run ").stdout == expected
        until(lambda: not processes_in(sekali.cwd))


def test_a_refresh_gets_a_redirected_file(sekali, run, tmp_path):
    command = sh(COUNT + "wc -c <runs")
    (tmp_path / "input").write_text("unread")
    with open(tmp_path / "input") as file:
        run.miss(*STALE, *command, stdin=file)
        for expected in [b"1\n", b"2\n"]:
            assert stale_hit(run, *command, stdin=file).stdout == expected
            until(lambda: not processes_in(sekali.cwd))
