"""What is in a command's key, and what is not."""

import mmap
import os
import random

import pytest
from running import COUNT, Gate, finish, read_line, sh, write_program


def test_a_hit_is_silent_and_counted(sekali, run):
    for _ in range(3):
        done = sekali("run", "--", *sh(COUNT + "echo out"))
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
    run.hit("-e", "CITY", "true", env={"CITY": "b", "OTHER": "c"})
    run.caches("--field", "day=1", "true")
    assert "day" in run.miss("--field", "day=2=3", "true").line


def test_no_argument_or_variable_is_written_to_the_store(run, store):
    run.caches("--max-size=4M", "-e", "TOKEN", "true", "--key=hunter2", env={"TOKEN": "s3cr3t"})
    held = b"".join(path.read_bytes() for path in store.iterdir())
    assert b"TOKEN" in held and b"hunter2" not in held and b"s3cr3t" not in held


@pytest.mark.parametrize("form", ["{}", "--in={}", "if={}", "-f{}", "-xzf{}", "@{}", "a=@{}"])
def test_a_file_named_by_an_argument(run, tmp_path, form):
    command = ["echo", form.format("orders.csv")]
    run.caches(*command)
    for content in ["", "a", "b"]:
        (tmp_path / "orders.csv").write_text(content)
        line = run.caches(*command).line
    assert line.startswith("MISS: orders.csv changed")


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
    "words", [["grep", "-r", "x", "src/"], ["-f", "src", "true"], ["--glob", "src/**/*.c", "true"]]
)
def test_a_tree(run, tmp_path, words):
    deep = tmp_path / "src/deep"
    deep.mkdir(parents=True)
    (deep / "a.c").write_text("x")
    (tmp_path / "target").write_text("1")
    for change in [
        lambda: (deep / "link.c").symlink_to(tmp_path / "target"),
        lambda: (tmp_path / "target").write_text("2"),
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


def test_a_directory_past_the_bounds(sekali, run, tmp_path):
    (tmp_path / "big").mkdir()
    with open(tmp_path / "big/sparse", "wb") as file:
        file.truncate((1 << 30) + 1)
    done = sekali("run", "ls", "big")
    assert done.stdout == b"sparse\n" and done.stderr.count(b"\n") == 1
    assert all(word in done.stderr for word in [b"big", b"--file", b"--declared-only"])
    run.caches("--declared-only", "ls", "big")


def test_file_lifts_the_bounds_under_any_spelling(run, store):
    many = store.parent / "many"
    many.mkdir()
    for number in range(20001):
        os.mknod(f"{many}/{number}")
    run.bypass("echo", many)
    run.miss("-f", f"{many}/", "echo", many)


def test_long_hashing_shows_progress_on_a_terminal(run, tmp_path, terminal):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1 << 40)
    run.start("true", "sparse", env={"TERM": "xterm"}, **terminal.attach())
    assert b"hashing" in terminal.expect(b"sparse")


def test_a_slash_as_a_separator_is_not_the_root_directory(run, tmp_path):
    (tmp_path / "data").write_text("a/b\n")
    assert run.caches("cut", "-d/", "-f2", "data").stdout == b"b\n"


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
    assert "not stored: bin/job changed" in run.miss("job", env={"PATH": "bin"}).line


def test_process_substitution_runs_uncached(sekali):
    done = sekali.shell("for x in a b; do sekali run -- cat <(echo $x); done")
    assert done.stdout == b"a\nb\n"
    assert sekali.stats("cat")["bypassed"] == 2


def test_a_file_behind_a_descriptor(sekali, tmp_path):
    done = sekali.shell("for x in a b a; do echo $x >f; sekali run cat /dev/fd/3 3<f; done")
    assert (done.stdout, sekali.stats("cat")["hits"]) == (b"a\nb\na\n", 1)


@pytest.mark.parametrize("option", [[], ["-f"]])
def test_inputs_without_a_content(run, tmp_path, option):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    for path in ["fifo", "loop", "/dev/urandom"]:
        words = option + [path, "echo"] if option else ["echo", path]
        assert path in run.bypass(*words).line


def test_an_unreadable_input(run, tmp_path):
    if os.geteuid() == 0:
        pytest.skip("root can read any file")
    (tmp_path / "closed").touch(0)
    run.bypass("echo", "closed")


def test_devices_that_are_no_obstacle(run):
    run.caches("head", "-c", "10", "/dev/null", "/dev/zero")
    assert run.caches(*sh('echo a >"$0"'), "/dev/stderr").stderr == b"a\n"


def test_a_file_in_proc_is_keyed_by_its_content(run):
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


def test_a_command_that_changes_its_argument(sekali, run, tmp_path):
    (tmp_path / "data").write_text("a\n")
    assert "--output" in run.miss("sed", "-i", "s/a/b/", "data").line
    assert sekali.stats()["entries"] == 0


@pytest.mark.parametrize("words", [["cp", "data", "made"], ["sort", "-omade", "data"]])
def test_a_command_that_creates_its_argument(run, tmp_path, words):
    (tmp_path / "data").write_text("a\n")
    for _ in range(2):
        assert "--output" in run.miss(*words).line
        (tmp_path / "made").unlink()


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
