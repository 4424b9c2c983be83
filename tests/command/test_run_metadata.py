"""Inputs that are no file's content: the process, owners, times, attributes and hard links. And
outputs that someone else edits."""

import os
import resource
import subprocess
import sys

import pytest
from running import Gate, finish, follows, python, read_line, sh, write

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change that")
# Nothing is sent to it: these tests ask only what a result would depend on.
UPSTREAM = {"SEKALI_UPSTREAM": "unix:///nonexistent", "SEKALI_UPSTREAM_SECRET": "s" * 32}


def lower_limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))


def use_one_processor():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


@pytest.mark.parametrize("script, other, named", [
    ("ulimit -n", {"preexec_fn": lower_limit}, "resource limits"),
    pytest.param("id -G", {"extra_groups": [12345]}, "groups", marks=as_root),
    pytest.param("nproc", {"preexec_fn": use_one_processor}, "processors",
                 marks=pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it has one")),
])
def test_what_a_process_is_told(run, script, other, named):
    first, second = run.caches(*sh(script)), run.caches(*sh(script), **other)
    assert first.stdout != second.stdout and named in second.line
    assert run.hit(*sh(script)).stdout == first.stdout


def test_the_host_name(sekali):
    if subprocess.run(["unshare", "-u", "true"], capture_output=True).returncode:
        pytest.skip("no namespace for a host name of our own")
    script = "for name in a b a; do hostname $name; sekali run bash -c 'echo $HOSTNAME'; done"
    done = sekali.shell('unshare -u sh -c "$SCRIPT"', env={"SCRIPT": script})
    assert done.stdout == b"a\nb\na\n"
    assert sekali.stats()["hits"] == 1


@pytest.mark.parametrize("words, facts", [
    (["bash", "-c", "echo 7"], []),
    (["bash", "-c", "[ $HOSTNAME = x ]; ulimit -n"], ["resource limits", "host name or kernel"]),
    ([sys.executable, "-S", "job.py"], ["groups"]),
    (["whoami"], ["user"]),
    (python("import os; print(getattr(os, 'una' + 'me')())"), ["host name or kernel"]),
])
def test_with_an_upstream_only_what_the_command_mentions_counts(sekali, tmp_path, words, facts):
    write(tmp_path, {"job.py": "import helper", "helper.py": "import os; os.getgroups()"})
    sekali("run", *words, env=UPSTREAM)
    rows = sekali("run", "--explain", *words, env=UPSTREAM).stdout.decode().splitlines()
    assert rows[0].startswith("HIT")
    assert [row.split(None, 1)[1] for row in rows if row.startswith("process")] == facts


def test_free_space_needs_a_ttl(run):
    assert "--ttl" in run.miss(*python("import os; os.statvfs('.')")).line


@as_root
def test_owners(run, tmp_path):
    write(tmp_path, {"d/in": "a"})
    follows(run, python("import os; print(os.fstat(os.open('d/in', 0))[4:6], os.stat('d')[4])"),
            ("chown 1 d/in", "d/in changed"), ("chgrp 1 d/in", "d/in changed"),
            ("chown 1 d", "d changed"))


@pytest.mark.parametrize("words", [
    sh("[ d -nt stamp ] && echo newer; cat stamp"),
    ["perl", "-e", "print -M 'd' < -M 'stamp'"],
    ["find", "d", "-newer", "stamp"],
    [sys.executable, "-S", "job.py"],
])
def test_the_times_of_a_directory(run, tmp_path, words):
    write(tmp_path, {"d/in": "", "stamp": "", "job.py": "import os; print(os.path.getmtime('d'))"})
    run.sekali.shell("touch -d 2020-01-01 d d/in; touch -d 2021-01-01 stamp")
    follows(run, words, ("touch -d 2022-01-01 d", "d changed"))


def test_times_that_do_not_count(run, tmp_path):
    write(tmp_path, {"d/in": "", "in.c": "int a;"})
    run.caches(*sh("[ -d d ]"))
    os.utime(tmp_path / "d", (1, 1))
    run.hit(*sh("[ -d d ]"))
    run.settles(*sh("[ in.c -nt d/in ]; gcc -c -o d/out in.c"), env={"TMPDIR": str(tmp_path)})


@pytest.mark.parametrize("target", ["'in'", "os.open('in', 0)", "'.'"])
def test_extended_attributes(run, tmp_path, target):
    def setting(value):
        return f"{sys.executable} -ISc \"import os; os.setxattr({target}, 'user.a', b'{value}')\""

    write(tmp_path, {"in": "a"})
    if run.sekali.shell(setting(0)).returncode:
        pytest.skip("the filesystem has no extended attributes")
    follows(run, python(f"import os; print(os.getxattr({target}, 'user.a'))"),
            (setting(1), "changed"))


def test_hard_links(run, tmp_path):
    write(tmp_path, {"a": "same", "b": "same", "c": "same"})
    words = sh("cat a b c; [ a -ef b ] && echo ab; [ a -ef c ] && echo ac; true")
    follows(run, words, ("ln -f a b", "hard links"), ("rm b; cp a b; ln -f a c", "hard links"))
    os.link(tmp_path / "b", tmp_path / "elsewhere")
    run.hit(*words)


@pytest.mark.parametrize("script, edit", [
    ("echo made >out", "echo mine >>out"),
    ("echo made >out", "echo mine >new; mv new out"),
    ("echo made >out", "rm out"),
    ("echo made >out", "chmod 600 out"),
    ("echo made >tmp; mv tmp out", "echo mine >out"),
    ("exec 3>out", "echo mine >>out"),
])
@pytest.mark.parametrize("option", [[], ["sekali", "run", "--ignore=gate"]])
def test_an_edit_to_an_output_while_it_runs(sekali, run, gate, option, script, edit):
    process = run.start("-v", *option, *sh(f"{script}; echo written; {Gate.WAIT}test -e out; true"))
    read_line(process.stdout)
    sekali.shell(edit)
    gate.open()
    assert b"another program changed" in finish(process)[2]
    assert sekali.stats()["entries"] == 0


@pytest.mark.parametrize("script", [
    "mkdir tmp; mv tmp out; chmod 700 out; rmdir out",
    "exec 3>tmp; mv tmp out; echo made >&3",
    "for n in 1 2 3; do echo $n >out; touch out; chmod 600 out; done",
    "{ echo a >/dev/stdout; echo b >/dev/fd/1; } >out",
    "echo a >out; sed -i s/a/b/ out; ln -sf out link; echo c >link",
    "rm -f out; sekali run -o out sh -c 'echo made >out'",
])
def test_its_own_edits_are_not_taken_for_anothers(run, script):
    assert "not stored" not in run.settles(*sh(script)).line
