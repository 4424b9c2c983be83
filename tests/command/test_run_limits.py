"""In trouble the command still runs, and one line says why it was not cached."""

import os
import resource
import subprocess

import pytest
from running import Gate, finish, read_line, sh

MEGABYTE = 1 << 20


def limit(which, value):
    return lambda: resource.setrlimit(which, (value, value))


def skip_if_sanitized(sekali):
    with open(sekali.path, "rb") as program:
        if b"__asan_init" in program.read():
            pytest.skip("the sanitizer's runtime needs more than this limit")


def test_an_unusable_store(sekali, tmp_path):
    (tmp_path / "file").touch()
    done = sekali("run", "-s", "file/store", *sh("cat; exit 3"), input=b"a", status=3)
    assert done.stdout == b"a"
    assert done.stderr.count(b"\n") == 1 and b"file/store" in done.stderr


def test_a_store_removed_while_the_command_runs(run, gate, store):
    process = run.start(*sh(f"echo a; {Gate.WAIT}echo b"))
    read_line(process.stdout)
    subprocess.run(["rm", "-r", store], check=True)
    gate.open()
    assert finish(process)[:2] == (0, b"b\n")


def test_output_past_the_size_limit_streams_in_bounded_memory(sekali, run, gate):
    size = 200 * MEGABYTE
    process = run.start("--max-size", "4M", *sh(f"head -c {size} /dev/zero; {Gate.WAIT}"))
    while size:
        block = process.stdout.read(MEGABYTE)
        assert block
        size -= len(block)
    with open(f"/proc/{process.pid}/status") as status:
        peak_kb = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    gate.open()
    status, rest, message = finish(process)
    assert (status, rest) == (0, b"") and b"not stored" in message
    assert peak_kb < 50 * 1024
    assert sekali.stats()["unstored_too_large"] == 1


def test_an_output_file_past_the_size_limit(sekali):
    done = sekali("run", "--max-size", "4M", "-o", "out", "truncate", "-s", "1T", "out")
    assert b"not stored" in done.stderr and sekali.stats()["entries"] == 0


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_descriptors(sekali, closed):
    script = "echo out; echo err >&2"
    for _ in range(2):
        assert sekali.shell(f"sekali run -v sh -c '{script}' {closed}").returncode == 0
    done = sekali("run", *sh(script))
    assert sekali.stats()["hits"] == 2
    assert (done.stdout, done.stderr) == (b"out\n", b"err\n")


@pytest.mark.parametrize("options", [[], ["--stdin"], ["-o", "out"]])
def test_few_descriptors(sekali, tmp_path, options):
    skip_if_sanitized(sekali)
    for count in range(4, 32):
        data = b"%d" % count
        low = limit(resource.RLIMIT_NOFILE, count)
        done = sekali("run", *options, "cat", input=data, preexec_fn=low)
        assert done.stdout == data and done.stderr.count(b"\n") <= 1
    assert b"uncached" not in done.stderr


@pytest.mark.parametrize("size", [0, 4096, MEGABYTE + 4096])
def test_a_low_limit_on_file_size(sekali, size):
    data = os.urandom(3 * MEGABYTE)
    low = limit(resource.RLIMIT_FSIZE, size)
    done = sekali("run", "--stdin", "cat", input=data, preexec_fn=low)
    assert done.stdout == data and done.stderr.count(b"\n") == 1


def test_a_restore_past_the_limit_on_file_size_leaves_nothing(sekali, run, tmp_path):
    words = ["-o", "out", *sh("test -n \"$SKIP\" || head -c 100000 /dev/zero >out")]
    run.miss(*words)
    (tmp_path / "out").unlink()
    low = limit(resource.RLIMIT_FSIZE, 4096)
    assert run(*words, env={"SKIP": "1"}, preexec_fn=low).verdict != "HIT"
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("megabytes", [16, 64, 256])
def test_little_address_space(sekali, megabytes):
    skip_if_sanitized(sekali)
    low = limit(resource.RLIMIT_AS, megabytes * MEGABYTE)
    size = 20 * MEGABYTE
    done = sekali("run", "--max-size", "48M", "head", "-c", str(size), "/dev/zero", preexec_fn=low)
    assert done.stdout == bytes(size) and done.stderr.count(b"\n") <= 1


def test_a_working_directory_that_is_gone(sekali):
    done = sekali.shell("mkdir gone; cd gone; rmdir ../gone; sekali run echo a")
    assert done.stdout == b"a\n" and b"working directory" in done.stderr


def test_a_damaged_store_is_replaced_with_a_word(sekali):
    sekali("run", "--", "echo", "a")
    (sekali.store / "sekali-2.control").write_bytes(b"damage" * 1000)
    done = sekali("run", "--", "echo", "a")
    assert done.stdout == b"a\n" and done.stderr.count(b"\n") == 1 and b"damaged" in done.stderr
    assert sekali("run", "--", "echo", "a").stderr == b""
    assert sekali.stats("echo")["hits"] == 1
