"""What is in a command's key, and what is not."""

import mmap
import os
import random

import pytest
from running import COUNT, Gate, finish, read_line, sh, write_program


def test_a_hit_is_silent_and_counted(sekali, run):
    for _ in range(3):
        done = sekali("run", "--ignore=runs", "--", *sh(COUNT + "echo out"))
        assert (done.stdout, done.stderr) == (b"out\n", b"")
    counters = sekali.stats("sh")
    assert (run.count(), counters["hits"], counters["misses"], counters["entries"]) == (1, 2, 1, 1)


def test_distinct_command_lines_never_share_a_result(run):
    lines = [["x y"], ["x", "y"], ["x", "y", ""], [""], [], ["a:b", "c"], ["a", "b:c"], [b"\xff"]]
    for words in lines:
        run.caches("printf", "[%s]", *words)


def test_declared_inputs_never_pass_for_each_other(run, tmp_path):
    for name in ["cwd", "arg1", "$X", "x"]:
        (tmp_path / name).write_text("1")
    for words in [
        ["echo", "1"],
        ["--field", "arg1=1", "echo"],
        ["--field", "arg1=1", "echo", "1"],
        ["--field", "arg1=2", "echo", "1"],
        ["--field", "x=1", "echo"],
        ["--field", "x=1", "-f", "x", "echo"],
        ["--field", "$X=1", "echo"],
        ["-e", "X", "echo"],
        ["-e", "X", "--field", "$X=1", "-f", "$X", "--glob", "$X", "echo"],
        ["-f", "x", "echo"],
        ["--glob", "x", "echo"],
        ["--field", "cwd=1", "echo", "cwd", "./cwd", "cwd", "arg1"],
    ]:
        run.caches(*words, env={"X": "1"})


def test_order_and_repeats_of_options_do_not_matter(run):
    options = [["-f", "a"], ["-f", "b"], ["-e", "HOME"], ["--field", "a=1"], ["--glob", "*.c"]]
    run.miss(*sum(options, []), "true")
    shuffler = random.Random(1)
    for _ in range(5):
        mixed = options + options[:3]
        shuffler.shuffle(mixed)
        run.hit(*sum(mixed, []), "true")


def test_variables_and_fields(run):
    for value in [None, "", "a"]:
        run.caches("-e", "CITY", "true", env={"CITY": value})
    assert "$CITY" in run.miss("-e", "CITY", "true", env={"CITY": "b"}).line
    run.miss("--declared-only", "-e", "CITY", "true", env={"CITY": "b"})
    run.hit("--declared-only", "-e", "CITY", "true", env={"CITY": "b", "OTHER": "c"})
    run.caches("--field", "day=1", "true")
    assert "day" in run.miss("--field", "day=2=3", "true").line


def test_no_argument_or_variable_is_written_to_the_store(run, store):
    run.caches("--max-size=4M", "-e", "TOKEN", "true", "--key=hunter2", env={"TOKEN": "s3cr3t"})
    held = b"".join(path.read_bytes() for path in store.iterdir())
    assert b"TOKEN" in held and b"hunter2" not in held and b"s3cr3t" not in held


@pytest.mark.parametrize("others", [0, 100])
def test_each_variable_is_a_field(run, others):
    env = {f"A{number}": "1" for number in range(others)}
    command = sh("echo $STAGE")
    run.caches(*command, env={**env, "STAGE": "test"})
    done = run.caches(*command, env={**env, "STAGE": "live"})
    assert done.stdout == b"live\n" and done.line.startswith("MISS: $STAGE changed (")
    assert "$STAGE is gone" in run.miss(*command, env=env).line
    assert "arg2 changed" in run.miss(*sh("true"), env=env).line


@pytest.mark.parametrize("name", ["_", "SHLVL", "OLDPWD", "SSH_TTY", "TMUX_PANE", "INVOCATION_ID"])
def test_bookkeeping_counts_only_where_it_is_named(run, name):
    for words, verdict in [(["true"], "HIT"), (sh(f"echo ${name}"), "MISS"),
                           (["-e", name, "true"], "MISS")]:
        run.miss(*words, env={name: "1"})
        assert run(*words, env={name: "2"}).verdict == verdict


def test_ignore_env(run):
    words = ["--ignore-env", "BUILD_*", "true"]
    run.miss(*words, env={"BUILD_ID": "1"})
    run.hit(*words, env={"BUILD_ID": "2", "BUILD_URL": "3"})
    run.miss(*words, env={"BUILDER": "2"})
    run.miss("-e", "BUILD_ID", *words, env={"BUILD_ID": "1"})
    run.miss("-e", "BUILD_ID", *words, env={"BUILD_ID": "2"})


def test_the_umask_and_the_name_of_the_directory(run, tmp_path):
    for mask in [0o22, 0o77]:
        assert run.caches(*sh("umask"), umask=mask).stdout == b"%04o\n" % mask
    (tmp_path / "alias").symlink_to(".")
    for name in [tmp_path, tmp_path / "alias"]:
        assert run.caches(*sh("pwd"), env={"PWD": str(name)}).stdout.decode() == f"{name}\n"


def test_content_counts_and_timestamps_do_not(run, tmp_path):
    data = tmp_path / "data"
    data.write_text("aaaa")
    before = data.stat()
    run.caches("cat", "data")
    data.write_text("aaaa")
    run.hit("cat", "data")
    for number in range(20):
        data.write_text(f"{number:4}")
        os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert run.miss("cat", "data").stdout == b"%4d" % number
    with open(data, "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        for content in [b"mmap", b"MMAP"]:
            view[:] = content
            assert run.miss("cat", "data").stdout == content


def test_bytes_moved_between_files(run, tmp_path):
    for first, second in [("ab", "c"), ("a", "bc")]:
        (tmp_path / "one").write_text(first)
        (tmp_path / "two").write_text(second)
        run.caches("cat", "one", "two")


@pytest.mark.parametrize(
    "words", [["grep", "-R", "x", "src/"], ["-f", "src", "true"], ["--glob", "src/**/*.c", "true"]]
)
def test_a_tree(run, tmp_path, words):
    deep = tmp_path / "src/deep"
    deep.mkdir(parents=True)
    (deep / "a.c").write_text("x")
    (tmp_path / "target").write_text("x1")
    for change in [
        lambda: (deep / "link.c").symlink_to(tmp_path / "target"),
        lambda: (tmp_path / "target").write_text("x2"),
        lambda: (deep / "a.c").write_text("xx"),
        lambda: (deep / "b.c").write_text("x"),
        lambda: (deep / "b.c").rename(deep / "c.c"),
        lambda: (deep / "a.c").unlink(),
    ]:
        change()
        run.caches(*words)


def test_declared_only(run, tmp_path):
    (tmp_path / "data").write_text("a")
    run.miss("--declared-only", "cat", "data")
    (tmp_path / "data").write_text("b")
    assert run.hit("--declared-only", "cat", "data").stdout == b"a"
    assert run.caches("cat", "data").stdout == b"b"


def test_long_hashing_shows_progress_on_a_terminal(run, tmp_path, terminal):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1 << 40)
    run.start("-f", "sparse", "true", env={"TERM": "xterm"}, **terminal.attach())
    assert b"hashing" in terminal.expect(b"sparse")


def test_working_directory(run, tmp_path):
    (tmp_path / "other").mkdir()
    run.caches("true")
    assert "cwd" in run.caches("true", cwd=tmp_path / "other").line
    run.miss("--any-cwd", "true")
    run.hit("--any-cwd", "true", cwd=tmp_path / "other")


def test_any_cwd_still_keys_on_content(run, tmp_path):
    for name in "ab":
        write_program(tmp_path / name / "job", f"echo {name}")
        assert run.caches("--any-cwd", "./job", cwd=tmp_path / name).stdout.decode() == name + "\n"


def test_path_finds_another_program(run, tmp_path):
    for name in "ab":
        write_program(tmp_path / name / "job", f"echo {name}")
        done = run.caches("job", env={"PATH": f"/nowhere:{tmp_path / name}:{tmp_path / 'a'}"})
        assert done.stdout.decode() == name + "\n"


@pytest.mark.parametrize("word", ["job", "bin/job"])
def test_a_program_rewritten_in_place(run, tmp_path, word):
    for number in range(10):
        write_program(tmp_path / "bin/job", f"echo {number}")
        os.utime(tmp_path / "bin/job", (1, 1))
        assert run.caches(word, env={"PATH": "bin"}).stdout == b"%d\n" % number


def test_a_script_that_is_only_touched(run, tmp_path):
    write_program(tmp_path / "job", "echo a")
    run.miss("./job")
    write_program(tmp_path / "job", "echo a")
    run.hit("./job")


def test_a_program_that_changes_while_it_runs(run, tmp_path):
    write_program(tmp_path / "bin/job", "echo >>bin/job")
    for option, cause in [("-v", "it edits bin/job"), ("--declared-only", "bin/job changed")]:
        assert f"not stored: {cause}" in run.miss(option, "job", env={"PATH": "bin"}).line


def test_process_substitution_runs_uncached(sekali):
    done = sekali.shell("for x in a b; do sekali run -- cat <(echo $x); done")
    assert done.stdout == b"a\nb\n"
    assert sekali.stats("cat")["bypassed"] == 2


def test_a_file_behind_a_descriptor(sekali, tmp_path):
    done = sekali.shell("for x in a b a; do echo $x >f; sekali run cat /dev/fd/3 3<f; done")
    assert (done.stdout, sekali.stats("cat")["hits"]) == (b"a\nb\na\n", 1)


def test_inputs_without_a_content(run, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    for path in ["fifo", "loop", "/dev/urandom"]:
        assert path in run.bypass("-f", path, "echo").line


def test_an_unreadable_input(run, tmp_path):
    if os.geteuid() == 0:
        pytest.skip("root can read any file")
    (tmp_path / "closed").touch(0)
    run.bypass("-f", "closed", "echo")
    command = sh("cat closed 2>/dev/null || echo no")
    assert run.caches(*command).stdout == b"no\n"
    (tmp_path / "closed").chmod(0o600)
    assert run.miss(*command).stdout == b""


def test_devices_that_are_no_obstacle(run):
    run.caches("head", "-c", "10", "/dev/null", "/dev/zero")
    assert run.caches(*sh('echo a >"$0"'), "/dev/stderr").stderr == b"a\n"


def test_a_file_in_proc_is_never_replayed(run):
    path = "/proc/sys/kernel/random/uuid"
    assert run("cat", path).stdout != run("cat", path).stdout


def test_an_input_edited_and_put_back_meanwhile(sekali, run, gate, tmp_path):
    (tmp_path / "data").write_text("a")
    process = run.start("-v", "-f", "data", *sh("echo started; " + Gate.WAIT))
    read_line(process.stdout)
    for content in "ba":
        (tmp_path / "data").write_text(content)
    gate.open()
    assert b"not stored" in finish(process)[2]
    assert sekali.stats()["entries"] == 0


def test_a_failure_is_served_only_to_those_who_ask_for_it(run):
    assert "exit status 1" in run.miss("false", status=1).line
    run.caches("--cache-exit", "0,1", "false", status=1)
    run.hit("--cache-exit", "1, 0", "false", status=1)
    run.miss("false", status=1)
    for _ in range(2):
        run.miss("--cache-exit", "1", "true")


def test_namespaces(sekali, run):
    run.caches("/bin/echo")
    run.caches("-n", "mine", "/bin/echo")
    assert sorted(sekali.stats()["namespaces"]) == ["echo", "mine"]


def test_ten_thousand_arguments(run):
    run.caches("echo", *map(str, range(10000)))


@pytest.mark.parametrize(
    "words, cause",
    [
        ([], "no command"),
        (["--tll", "1", "true"], "--ttl"),
        (["--ttl", "soon", "true"], "duration"),
        (["--field", "day", "true"], "NAME=VALUE"),
        (["--field", "a=1", "--field", "a=2", "true"], "twice"),
        (["-e", "A=1", "true"], "name"),
        (["--ignore-env", "A=1", "true"], "name"),
        (["--stale", "1m", "true"], "--ttl"),
        (["--ttl", "1", "--stale", "1", "-o", "out", "true"], "--output"),
        *[(["--cache-exit", c, "true"], "0 to 255") for c in ["256", "-1", "0,", "0;1", "all"]],
    ],
)
def test_wrong_usage(sekali, store, words, cause):
    assert cause in sekali("run", *words, status=125).stderr.decode()
    assert not store.exists()


@pytest.mark.parametrize("option, typo, right", [("--file", "order.csv", "orders.csv"),
                                                 ("--glob", "*.cvs", "*.csv")])
def test_a_declared_input_that_matches_nothing_is_named(sekali, tmp_path, option, typo, right):
    (tmp_path / "orders.csv").write_text("1")
    assert f"'{typo}' matches no file" in sekali("run", option, typo, "--", "true").stderr.decode()
    assert sekali("run", option, right, "--", "true").stderr == b""
