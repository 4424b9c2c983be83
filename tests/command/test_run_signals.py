"""A signal never fails a watched call, and the tracing that ensures it is not in the way."""

import os
import platform
import shutil
import signal
import time
from pathlib import Path

import pytest
from running import Gate, compile_c, finish, python, read_line, sh, until

NOBODY = 65534
HANDLES = "import os, signal; signal.signal(signal.SIGUSR1, lambda *_: None); "


@pytest.fixture(params=["ourselves", "nobody"])
def user(request, sekali, store):
    """Options that run a command as that user, in a directory that holds ./interrupted."""
    place = store.parent
    sekali.path, sekali.cwd = shutil.copy(sekali.path, place), place
    sekali.env["PATH"] = f"{place}:/usr/bin:/bin"
    shutil.copy(os.environ["SEKALI_INTERRUPTED"], place)
    if os.statvfs(place).f_flag & os.ST_NOEXEC:
        pytest.skip("/dev/shm runs no programs")
    if request.param == "ourselves":
        return {}
    if os.geteuid():
        pytest.skip("only root can be another user")
    os.chown(place, NOBODY, NOBODY)
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def state_of(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field))


@pytest.mark.parametrize("source", ["timer", "children", "threads", "fork"])
def test_calls_under_signals(run, user, source):
    assert run.caches("./interrupted", source, **user).stdout == b"0 wrong\n"


def test_calls_under_signals_in_a_nested_run(sekali, user):
    done = sekali("run", "sekali", "run", "./interrupted", "timer", **user)
    assert (done.stdout, done.stderr) == (b"0 wrong\n", b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGRTMIN])
def test_calls_under_signals_from_outside(run, user, number):
    process = run.start("./interrupted", "outside", str(int(number)), **user)
    target = os.pidfd_open(int(read_line(process.stderr)))
    with pytest.raises(ProcessLookupError):
        while True:
            signal.pidfd_send_signal(target, number)
            time.sleep(0.0002)
    os.close(target)
    assert finish(process) == (0, b"0 wrong\n", b"")


def test_a_call_that_blocks_is_still_interrupted(run, user):
    assert run("./interrupted", "block", **user).stdout == b"0 wrong\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="Yama may keep others from tracing an orphan")
def test_a_process_that_outlives_the_command(run, tmp_path):
    os.mkfifo(tmp_path / "go")
    process = run.start(os.environ["SEKALI_INTERRUPTED"], "daemon", "go")
    process.wait()
    (tmp_path / "go").write_text("")
    assert finish(process)[1] == b"0 wrong\n"


@pytest.mark.parametrize("name", ["SIGCHLD", "SIGINT"])
def test_python_with_a_handler(run, name):
    done = run.caches(*python(f"""
import os, signal
signal.signal(signal.{name}, lambda *_: None)
wrong = 0
for _ in range(60):
    if not (child := os.fork()):
        signal.pidfd_send_signal(os.pidfd_open(os.getppid()), signal.{name})
        os._exit(0)
    while not os.waitpid(child, os.WNOHANG)[0]:
        wrong += not os.access(".", os.F_OK)
print(wrong)"""))
    assert done.stdout == b"0\n"


def test_the_end_of_a_job_never_fails_a_test_of_dash(run):
    script = "for i in $(seq 300); do : & for j in 1 2 3 4 5; do [ -d . ] || echo lost; done; done"
    assert run.caches("dash", "-c", script + "; wait").stdout == b""


def test_an_exit_trap_and_background_jobs_of_bash(run):
    script = "for i in {1..60}; do /bin/true & for j in {1..20}; do [ -d . ] || echo lost; done; "
    assert run.caches("bash", "-c", f"trap : EXIT; {script} done; wait").stdout == b""


def test_only_a_process_with_such_a_handler_is_traced(run):
    show = "print('TracerPid:\\t0' not in open('/proc/self/st' + 'atus').read(), flush=True); "
    then = f"import sys; os.execv(sys.executable, ['python', '-ISc', {show!r}])"
    assert run(*python(show + HANDLES + show + then)).stdout.split() == [
        b"False", b"True", b"False"]


def test_a_traced_process_stops_and_continues(run):
    process = run.start(*python(HANDLES + """
if not (child := os.fork()):
    signal.raise_signal(signal.SIGSTOP)
    os._exit(7)
print(os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1]), child, flush=True)
print(os.WEXITSTATUS(os.waitpid(child, 0)[1]))"""))
    number, child = map(int, read_line(process.stdout).split())
    time.sleep(0.05)
    assert number == signal.SIGSTOP and state_of(child, "State") in "tT"
    os.kill(child, signal.SIGCONT)
    assert finish(process) == (0, b"7\n", b"")


def test_a_stopped_job_continues(run, gate):
    process = run.start(*sh(f"echo $$; {Gate.WAIT}echo on"), process_group=0)
    shell = int(read_line(process.stdout))
    os.killpg(process.pid, signal.SIGTSTP)
    until(lambda: state_of(process.pid, "State") == "T" and state_of(shell, "State") in "tT")
    os.killpg(process.pid, signal.SIGCONT)
    gate.open()
    assert finish(process) == (0, b"on\n", b"")


def test_a_thread_that_executes(run):
    done = run.caches(*python(HANDLES + "import threading, time; threading.Thread(target=os.execv, "
                              "args=['/bin/echo', ['echo', 'a']]).start(); time.sleep(60)"))
    assert done.stdout == b"a\n"


@pytest.mark.parametrize("handler", ["", "sysv_signal(SIGUSR1, exit);"])
def test_a_leak_sanitizer_inside_it(run, tmp_path, handler):
    source = f"#include <signal.h>\n#include <stdlib.h>\nint main() {{ {handler} malloc(7); }}"
    program = compile_c(tmp_path, source, "-fsanitize=address", "-D_GNU_SOURCE", "-w")
    assert b"7 byte(s) leaked" in run.start(program).communicate()[1]


def test_a_debugger_inside_it(run):
    assert b"exited normally" in run("gdb", "-nx", "-batch", "-ex", "run", "/bin/true").stdout
    assert b"+++ exited with 0" in run("strace", "-f", "true").stderr


@pytest.mark.parametrize("outer", [[], ["sekali", "run"]])
@pytest.mark.parametrize("status", [0, 1])
def test_a_handler_that_cannot_be_traced_is_told_of(sekali, outer, status):
    words = ["strace", "-o/dev/null", *python(HANDLES + f"os._exit({status})")]
    assert b"may be wrong" in sekali("run", *outer, *words, status=status).stderr
    assert sekali.stats()["entries"] == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere it cannot begin again")
def test_an_ignored_signal_ends_no_endless_wait(run):
    done = run(*python(HANDLES + """
import ctypes, select, time
reader, writer = os.pipe()
if not os.fork():
    for _ in range(20):
        signal.pidfd_send_signal(os.pidfd_open(os.getppid()), signal.SIGWINCH)
        time.sleep(0.002)
    os._exit(os.write(writer, b"a"))
events = select.epoll()
events.register(reader)
print(ctypes.CDLL(None).epoll_wait(events.fileno(), ctypes.create_string_buffer(16), 1, -1))
os.wait()"""))
    assert done.stdout == b"1\n"


def test_a_write_that_an_ignored_signal_cuts_short_is_told_of(sekali):
    done = sekali("run", *python(HANDLES + """
reader, writer = os.pipe()
if not os.fork():
    os.read(reader, 1)
    signal.pidfd_send_signal(os.pidfd_open(os.getppid()), signal.SIGWINCH)
    os.close(writer)
    while os.read(reader, 1 << 16): pass
    os._exit(0)
print(os.write(writer, bytes(1 << 20)) == 1 << 20)
os.close(writer)
os.wait()"""))
    assert done.stdout == b"True\n" or b"may be wrong" in done.stderr
