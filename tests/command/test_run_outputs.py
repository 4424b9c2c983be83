"""Declared outputs are restored whole, and nothing else of the user's is harmed."""

import os
import random
import shutil

import pytest
from running import COUNT, finish, sh, snapshot

TREE = sh("mkdir -p out/sub out/empty; echo a >out/sub/a; echo b >out/b; ln -sfn sub/a out/link")


def test_a_file_is_restored_with_its_mode(run, tmp_path):
    out = tmp_path / "new/out"
    words = ["-o", "new/out", *sh("mkdir -p new; echo made >new/out; chmod 751 new/out")]
    run.miss(*words)
    for damage in [
        out.unlink,
        lambda: out.write_text("edit\n"),
        lambda: out.write_text("made\nand more"),
        lambda: out.chmod(0o600),
        lambda: shutil.rmtree(out.parent),
    ]:
        damage()
        run.hit(*words)
        assert (out.read_text(), out.stat().st_mode & 0o7777) == ("made\n", 0o751)
        assert os.listdir(out.parent) == ["out"]


def test_a_restore_replaces_and_never_writes_in_place(run, tmp_path):
    words = ["-o", "out", *sh("echo made >out")]
    run.miss(*words)
    (tmp_path / "out").write_text("edit\n")
    with open(tmp_path / "out") as reader:
        run.hit(*words)
        assert [(tmp_path / "out").read_text(), reader.read()] == ["made\n", "edit\n"]


@pytest.mark.parametrize("script, change", [
    ("echo made >out", "chmod 600 out"),
    ("echo made >out", "echo mine >out; chmod 444 out"),
    ("echo made >out", "mv out kept; ln -s kept out"),
    ("echo made >out", "rm out; mkdir out"),
    ("echo made >out", "echo mine >out; ln out twin"),
    ("echo made >out; chmod +x out", "echo mine >out; chmod 555 out"),
    ("echo made >out; chmod +x out", "mv out kept; ln -s kept out"),
])
def test_a_restore_leaves_a_protected_or_linked_file_to_the_command(run, script, change):
    words = ["-o", "out", *sh(script + "; true")]
    run.caches(*words)
    run.sekali.shell(change)
    assert "out changed" in run.miss(*words).line


@pytest.mark.parametrize("script", [
    "[ -e out ] && echo again; echo made >out",
    "ls; echo made >out",
    "mkdir out 2>&1; echo made >out/a",
    "mkdir new 2>&1; echo made >new/a",
    "cp -R tree out",
])
def test_whether_an_output_exists_counts_where_the_command_asks(run, tmp_path, script):
    def outcome(done):
        return done.stdout, snapshot(tmp_path)

    outputs = ["-o", "new/a" if "new" in script else "out"]
    clean = "rm -rf out new; mkdir -p tree; touch tree/a"
    run.sekali.shell(clean)
    bare = [outcome(run.sekali.shell(script)) for _ in range(2)]
    for verdicts in [["MISS", "MISS"], ["HIT"]]:
        run.sekali.shell(clean)
        for expected, verdict in zip(bare, verdicts):
            assert outcome(run.expect(verdict, [*outputs, *sh(script)], {})) == expected


@pytest.mark.parametrize("script", [
    "cp in.c out", "gcc -c -o out in.c", "rm -f out; cat in.c >out", "mkdir -p out; cp in.c out/a",
])
def test_tools_that_only_overwrite_hit_either_way(run, tmp_path, script):
    (tmp_path / "in.c").write_text("int a;")
    run.caches("-o", "out", *sh(script))
    run.sekali.shell("rm -r out")
    run.hit("-o", "out", *sh(script))


@pytest.mark.parametrize("output, script, stray", [
    ("out", "rm -rf out; mkdir -p out/a; echo made >out/a/file", "out/a/stray"),
    ("out", "mkdir -p new/a; echo made >new/a/file; rm -rf out; mv new out", "out/a/stray"),
    ("out/a/file", "rm -rf out; mkdir -p out/a; echo made >out/a/file", "out/stray"),
    ("out/a/file", "rm -rf out; mkdir -p out/a; echo made >out/a/file", "out/a/stray"),
])
def test_no_stray_file_stays_in_a_tree_that_is_made_afresh(run, tmp_path, output, script, stray):
    words = ["-o", output, *sh(script)]
    run.miss(*words)
    (tmp_path / stray).touch()
    run.miss(*words)
    assert not (tmp_path / stray).exists()


def test_an_outer_run_minds_the_names_in_a_tree_that_an_inner_hit_would_empty(run, tmp_path):
    inner = ["-o", "out", *sh("rm -rf out; mkdir -p out/a; echo made >out/a/file")]
    outer = [*sh('sekali run "$@"'), "sh", *inner]
    run.miss(*outer)
    shutil.rmtree(tmp_path / "out")
    run.miss(*outer)
    run.caches(*outer)
    (tmp_path / "out/a/stray").touch()
    run.miss(*outer)
    assert os.listdir(tmp_path / "out/a") == ["file"]


@pytest.mark.parametrize("script, mode", [
    ("umask 22; cat private >out", 0o644), ("umask 77; cat private >out", 0o600),
    ("cp private out", 0o600),
])
def test_the_mode_of_an_overwritten_file_is_not_given_to_a_new_one(run, tmp_path, script, mode):
    run.sekali.shell("echo a >private; chmod 600 private; echo b >out; chmod 666 out")
    run.caches("-o", "out", *sh(script))
    (tmp_path / "out").unlink()
    run.miss("-o", "out", *sh(script))
    assert (tmp_path / "out").stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("output, making, change, mode", [
    ("out", "mkdir -p out", "chmod 700 out", 0o700),
    ("out/file", "mkdir -p -m 700 out", "rm -r out", 0o700),
    ("out/file", "mkdir -p out; chmod 700 out", "chmod 755 out", 0o700),
    ("out/file", "rm -rf out; mkdir out", "chmod 700 out", 0o755),
])
def test_a_directory_gets_the_mode_that_the_command_would_leave(
        run, tmp_path, output, making, change, mode):
    words = ["-o", output, *sh(f"umask 22; {making}; echo made >out/file")]
    run.miss(*words)
    run.sekali.shell(change)
    run.miss(*words)
    assert (tmp_path / "out").stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("script", [
    "echo made >out; ln -f out twin",
    "echo made >out; python3 -ISc 'import os; os.setxattr(\"out\", \"user.a\", b\"1\")'",
    pytest.param("echo made >out; chown 1 out",
                 marks=pytest.mark.skipif(os.geteuid() != 0, reason="only root gives files away")),
])
def test_what_a_restore_would_lose_is_left_to_the_command(run, tmp_path, script):
    if run.sekali.shell(script + " && rm -f out twin").returncode:
        pytest.skip("the filesystem cannot do that")
    run.miss("-o", "out", *sh(script))
    (tmp_path / "out").unlink()
    run.miss("-o", "out", *sh(script))


def test_a_missing_directory_that_the_command_would_not_make(run, tmp_path):
    words = ["-o", "new/out", *sh("echo made >new/out")]
    (tmp_path / "new").mkdir()
    run.caches(*words)
    shutil.rmtree(tmp_path / "new")
    assert "new is gone" in run.miss(*words, status=2).line


def test_what_is_right_is_not_rewritten(run, tmp_path):
    def stamps():
        return {path: path.lstat().st_ctime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    run.miss("-o", "out", *TREE)
    before = stamps()
    run.hit("-o", "out/", *TREE)
    assert stamps() == before


def test_each_input_has_its_own_output(run, tmp_path):
    for content, verdict in [("a", "MISS"), ("b", "MISS"), ("a", "HIT"), ("b", "HIT")]:
        (tmp_path / "in").write_text(content)
        assert run("-o", "out", "cp", "in", f"{tmp_path}/./out").verdict == verdict
        assert (tmp_path / "out").read_text() == content


def test_an_output_inside_an_input_tree(run, tmp_path):
    (tmp_path / "in").write_text("a")
    words = ["-f", ".", "-o", "out", "cp", "in", "out"]
    run.caches(*words)
    (tmp_path / "out").unlink()
    run.hit(*words)


def test_the_set_of_outputs_is_in_the_key(run):
    command = sh("echo >a; echo >b")
    for outputs in [[], ["-oa"], ["-ob"], ["-oa", "-ob"]]:
        run.caches(*outputs, *command)
    run.hit("-ob", "-oa", "-ob", *command)


def test_an_output_inside_another(run, tmp_path):
    run.miss("-o", "out", "-o", "./out/sub/a", *TREE)
    shutil.rmtree(tmp_path / "out")
    run.hit("-o", "out", *TREE)


@pytest.mark.parametrize("seed", range(3))
def test_random_trees_come_back(run, tmp_path, seed):
    chooser = random.Random(seed)
    directories = [tmp_path / "model"]
    directories[0].mkdir()
    for number in range(60):
        path = chooser.choice(directories) / chooser.choice([f"{number}", f"-é \n{number}"])
        kind = chooser.randrange(4)
        if kind == 0:
            path.mkdir(chooser.choice([0o700, 0o755]))
            directories.append(path)
        elif kind == 1:
            path.symlink_to("../nowhere")
        else:
            path.write_bytes(chooser.randbytes(chooser.choice([0, 10, 65536, 70000])))
            path.chmod(chooser.choice([0o400, 0o644, 0o755]))
    words = ["--declared-only", "-o", "out", *sh("cp -a model out")]
    run.miss(*words)
    made = snapshot(tmp_path / "out")
    for victim in chooser.sample(sorted(made), 20) + ["."]:
        victim = tmp_path / "out" / victim
        if victim.is_dir():
            shutil.rmtree(victim)
        else:
            victim.unlink()
        run.hit(*words)
        assert snapshot(tmp_path / "out") == made


def test_a_read_only_directory(run, tmp_path):
    words = ["-o", "out", *sh("mkdir out; echo >out/a; chmod 555 out")]
    run.miss(*words)
    (tmp_path / "out").rename(tmp_path / "old")
    run.hit(*words)
    assert (tmp_path / "out/a").exists() and (tmp_path / "out").stat().st_mode & 0o777 == 0o555


def test_a_file_that_the_user_added_stays(run, tmp_path):
    run.miss("-o", "out", *TREE)
    (tmp_path / "out/notes").write_text("mine")
    (tmp_path / "out/b").unlink()
    run.hit("-o", "out", *TREE)
    assert (tmp_path / "out/notes").read_text() == "mine" and (tmp_path / "out/b").exists()


def test_a_file_that_the_command_did_not_touch_is_never_overwritten(run, tmp_path):
    (tmp_path / "out").mkdir()
    words = ["-o", "out", *sh("cat out/in >out/made")]
    for content in "ab":
        (tmp_path / "out/in").write_text(content)
        line = run.miss(*words).line
        (tmp_path / "out/made").unlink()
        run.hit(*words)
        assert [path.read_text() for path in (tmp_path / "out").iterdir()] == [content] * 2
    assert "out/in changed" in line


@pytest.mark.parametrize("planted", ["out", "out/sub", "out/b"])
def test_a_planted_symlink_is_not_followed(run, tmp_path, planted):
    run.miss("--declared-only", "-o", "out", *TREE)
    made = snapshot(tmp_path / "out")
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a").write_text("mine")
    outside = snapshot(tmp_path / "outside")
    (tmp_path / planted).rename(tmp_path / "old")
    (tmp_path / planted).symlink_to(tmp_path / ("outside/a" if planted == "out/b" else "outside"))
    run.hit("--declared-only", "-o", "out", *TREE)
    assert (snapshot(tmp_path / "out"), snapshot(tmp_path / "outside")) == (made, outside)


def test_an_output_that_is_the_users_symlink(run, tmp_path):
    words = ["-o", "out", *sh("echo a >out/a")]
    for place in ["here", "there"]:
        (tmp_path / place).mkdir()
        (tmp_path / "out").unlink(missing_ok=True)
        (tmp_path / "out").symlink_to(place)
        run.miss(*words)
        (tmp_path / place / "a").unlink()
        run.hit(*words)
        assert (tmp_path / "out").is_symlink() and (tmp_path / place / "a").exists()


def test_a_directory_in_the_way_is_left_to_the_command(run, tmp_path):
    words = ["--declared-only", "-o", "out", *sh("echo >out")]
    run.miss(*words)
    (tmp_path / "out").unlink()
    (tmp_path / "out/mine").mkdir(parents=True)
    assert "cannot restore out" in run.miss(*words, status=2).line
    assert (tmp_path / "out/mine").is_dir()


@pytest.mark.parametrize(
    "before, script, cause",
    [
        ("", "true", b"did not produce the output out"),
        ("echo old >out", "true", b"did not produce the output out"),
        ("mkdir out; echo old >out/a", "true", b"did not produce the output out"),
        ("", "mkfifo out", b"not a file"),
        ("", "ln -s . out", b"symlink"),
        ("", "mkdir -p out" + "/d" * 101, b"deep"),
    ],
)
def test_outputs_that_cannot_be_saved(sekali, before, script, cause):
    sekali.shell(before)
    assert cause in sekali("run", "-o", "out", *sh(script)).stderr
    assert sekali.stats()["entries"] == 0


def test_many_restore_at_once(run, tmp_path):
    words = ["-o", "out", *sh(COUNT + TREE[2])]
    run.miss(*words)
    made = snapshot(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    for process in [run.start(*words) for _ in range(8)]:
        assert finish(process) == (0, b"", b"")
    assert (snapshot(tmp_path / "out"), run.count()) == (made, 1)
