"""What cannot be checked is not stored, and being watched changes nothing for the command."""

import os
import platform
import shutil
import socket
import subprocess

import pytest
from running import COUNT, Gate, compile_c, finish, python, read_line, sh, until


def is_refused(sekali, *words, cause, option, **options):
    done = sekali("run", *words, **options)
    assert done.stderr.count(b"\n") == 1 and cause in done.stderr and option in done.stderr
    assert sekali.stats()["entries"] == 0
    return done


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix"])
def test_a_server_needs_a_ttl(sekali, tmp_path, kind):
    family = socket.AF_UNIX if kind == "unix" else socket.AF_INET
    style = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    with socket.socket(family, style) as server:
        server.bind(str(tmp_path / "s") if kind == "unix" else ("127.0.0.1", 0))
        if kind != "udp":
            server.listen()
        call = "sendmsg([b'a'], [], 0, %r)" if kind == "udp" else "connect(%r)"
        words = python(f"import socket; socket.socket({family:d}, {style:d})."
                       + call % (server.getsockname(),))
        is_refused(sekali, *words, cause=b"used the", option=b"--ttl")
        for ttl in ["forever", "1h"]:
            assert sekali("run", "--ttl", ttl, *words).stderr == b""
        assert b"needs a TTL" in sekali("run", "-v", *words).stderr
    assert sekali.stats()["hits"] == 1


def test_its_own_server_and_an_absent_socket_do_not(run, tmp_path):
    run.caches(*python("import socket; server = socket.create_server(('127.0.0.1', 0));"
                       "socket.socket().connect(server.getsockname())"))
    words = python("import socket; print(socket.socket(socket.AF_UNIX).connect_ex('s'))")
    run.caches(*words)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        assert "s appeared" in run.miss(*words).line


@pytest.mark.parametrize("script, cause", [
    ("echo $(date +%F)", b"ran date"),
    ("cd /proc; cat uptime", b"/proc/uptime"),
    ("grep -c Free /proc/meminfo", b"/proc/meminfo"),
    ("head -c 1 </dev/urandom", b"/dev/urandom"),
    ("sekali get a=1; true", b"a sekali store"),
])
def test_the_outside_world(sekali, script, cause):
    is_refused(sekali, *sh(script), cause=cause, option=b"--ttl")


@pytest.mark.parametrize("script", ["cat <&$FD", "cat /dev/fd/$FD", "echo >&$FD"])
def test_an_inherited_descriptor_that_is_used(sekali, run, tmp_path, script):
    with open(tmp_path / "file", "w+") as file:
        options = {"pass_fds": [file.fileno()], "env": {"FD": str(file.fileno())}}
        is_refused(sekali, "bash", "-c", script, cause=b"descriptor", option=b"--declared-only",
                   **options)
        run.caches("bash", "-c", "cat <(echo a)", **options)


def test_the_advice_not_to_watch_names_outputs(sekali, tmp_path):
    with open(tmp_path / "log", "w") as log:
        is_refused(sekali, "bash", "-c", f"echo >&{log.fileno()}", cause=b"descriptor",
                   option=b"--output", pass_fds=[log.fileno()])


def test_paths_through_its_own_proc(run, tmp_path):
    (tmp_path / "sub").mkdir()
    for text in "ab":
        (tmp_path / "sub/in").write_text(text)
        for script in ["cd sub; cat /proc/self/cwd/in", "exec 5<sub; cat /dev/fd/5/in",
                       "echo sub/in | xargs cat"]:
            assert run.caches(*sh(script)).stdout.decode() == text


def test_a_privileged_program(sekali, tmp_path):
    shutil.copy("/bin/echo", tmp_path / "raised")
    (tmp_path / "raised").chmod(0o4755)
    for words in [["./raised", "a"], sh("./raised a")]:
        done = is_refused(sekali, *words, cause=b"raised gains", option=b"--declared-only")
        assert done.stdout == b"a\n"
    assert sekali("run", "--declared-only", "./raised").stderr == b""


NOTIFY, KILL = 0x7FC00000, 0x80000000


@pytest.mark.parametrize("action, call, cause", [
    (NOTIFY, "acct", b"busy"),  # another listener, as under some container managers
    *[(KILL, call, b"not permitted")  # as in a hardened systemd unit
      for call in ["seccomp", "ptrace", "process_vm_readv", "pidfd_open", "pidfd_getfd"]],
])
def test_where_watching_is_impossible(sekali, tmp_path, action, call, cause):
    wrapper = python(f"""
import ctypes, os, resource, sys
library = ctypes.CDLL('libseccomp.so.2')
library.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(library.seccomp_init(0x7fff0000))
library.seccomp_rule_add(rules, {action}, library.seccomp_syscall_resolve_name(b'{call}'), 0)
assert library.seccomp_load(rules) == 0
if {action == NOTIFY}:
    os.set_inheritable(library.seccomp_notify_fd(rules), True)
resource.setrlimit(resource.RLIMIT_CORE, [resource.getrlimit(resource.RLIMIT_CORE)[1]] * 2)
os.execv(sys.argv[1], sys.argv[1:])""")
    done = subprocess.run([*wrapper, sekali.path, "run", "cat"], env=sekali.env, input=b"a",
                          cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"a") and done.stderr.count(b"\n") == 1
    assert cause in done.stderr and b"--declared-only" in done.stderr
    assert sekali.stats()["entries"] == 0 and not list(tmp_path.glob("core*"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it makes a call of 32-bit x86")
def test_a_call_of_another_architecture(sekali, tmp_path):
    program = compile_c(tmp_path, 'int main() { int n = 20; asm volatile("int $128" : "+a"(n)); }')
    if subprocess.run([program], cwd=tmp_path).returncode:
        pytest.skip("the kernel runs no 32-bit calls")
    is_refused(sekali, program, cause=b"architecture", option=b"--declared-only")


def test_io_uring_is_refused_and_openat2_is_seen(run, tmp_path):
    program = compile_c(tmp_path, """
        #include <errno.h>
        #include <unistd.h>
        int main() {
            long how[16] = {0};
            char byte;
            if (syscall(425, 1, how) != -1 || errno != ENOSYS) return 1;
            return read(syscall(437, -100, "in", how, 24), &byte, 1) != write(1, &byte, 1);
        }""", "-static")
    for text in "ab":
        (tmp_path / "in").write_text(text)
        assert run.caches(program).stdout.decode() == text


INNER = "sekali run --ignore=runs "


def test_a_nested_run_is_cached_and_the_outer_one_inherits(run, tmp_path):
    inner = INNER + f"sh -c '{COUNT}cat in; echo made >out'"
    for count, text in enumerate("ab", 1):
        (tmp_path / "in").write_text(text)
        for outer in [inner, inner + "; true", f"{INNER}{inner}; :"]:
            assert run.caches(*sh(outer)).stdout.decode() == text
        assert run.count() == count
    (tmp_path / "out").unlink()
    assert "out is gone" in run.miss(*sh(inner + "; true")).line
    assert (tmp_path / "out").exists()


def test_a_nested_restore_is_an_output_of_the_outer_run(run, tmp_path):
    inner = INNER + f"-o out sh -c '{COUNT}echo made >out'"
    for outer in [inner, inner + "; true"]:
        for _ in range(2):
            run.caches(*sh(outer))
            (tmp_path / "out").unlink()
    assert run.count() == 1


def test_nested_runs_side_by_side_keep_their_own_inputs(sekali, run, tmp_path):
    for number in range(8):
        (tmp_path / f"in{number}").write_text("a")
    outer = sh(f"for n in 0 1 2 3 4 5 6 7; do {INNER}sh -c '{COUNT}cat in'$n & done; wait")
    assert run.caches(*outer).stdout == b"a" * 8
    (tmp_path / "in3").write_text("b")
    assert sorted(run.caches(*outer).stdout) == sorted(b"aaaaaaab") and run.count() == 9


def test_the_outer_run_expires_with_the_inner_one(sekali, run):
    for outer in ["sekali run --ttl 1h date", "sekali run --ttl 1h date; true"]:
        run.caches(*sh(outer))
    left = [entry["ttl_left_seconds"] for entry in sekali.json("ls")["entries"]]
    assert len(left) == 3 and all(3000 < seconds <= 3600 for seconds in left)
    assert "not stored: it ran date" in run.miss(*sh("sekali run date")).line


def test_a_nested_run_that_waits_holds_no_orphan_up(run, gate):
    inner = f"sekali run --ignore=runs --ignore=gate sh -c '{COUNT}{Gate.WAIT}'"
    owner = run.start(*sh(COUNT + Gate.WAIT))
    until(lambda: run.count() == 1)
    outer = run.start(*sh(f"( (sleep 0.2; ls gate) & ); {inner}"))
    assert read_line(outer.stdout) == b"gate\n"
    gate.open()
    assert (finish(owner)[0], finish(outer)[0], run.count()) == (0, 0, 1)


def test_a_nested_run_that_is_killed_holds_nothing_up(run):
    script = "sekali run sh -c 'kill -9 $PPID; exec ls >/dev/null'; echo on"
    assert run.miss(*sh(script)).stdout == b"on\n"


def test_many_files_and_the_limit(sekali, run, tmp_path):
    program = compile_c(tmp_path, """
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(int count, char **words) {
            char name[16];
            for (int i = atoi(words[1]); i--;) { sprintf(name, "%d", i); access(name, 0); }
        }""")
    is_refused(sekali, program, "500000", cause=b"500000 paths", option=b"--declared-only")
    run.caches(program, "20000")
    os.mknod(tmp_path / "12345")
    assert "12345 appeared" in run.miss(program, "20000").line
