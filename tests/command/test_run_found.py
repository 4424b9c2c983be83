"""With no options, a command hits, and each change that matters is a miss that names the file."""

import os
import shutil
import subprocess
import sys
import time

import pytest
from running import Gate, finish, follows, read_line, sh, write, write_program

PANDAS_JOB = """
import json, pandas, helper
least = json.load(open("config.json"))["least"]
orders = pandas.read_csv("orders.csv")
helper.total(orders[orders.amount >= least]).to_csv("report.csv")
print(open("report.csv").read())
"""
C_PROGRAM = """
#include <stdio.h>
#include "name.h"
int main(void) { FILE *in = fopen(NAME, "r"); for (int c; (c = getc(in)) != EOF;) putchar(c); }
"""
GIT = "git -c user.name=a -c user.email=a@example.org"


def test_a_pandas_script(run, tmp_path):
    write(tmp_path, {
        "job.py": PANDAS_JOB,
        "helper.py": "def total(orders):\n    return orders.groupby('city').sum()\n",
        "config.json": '{"least": 1}',
        "orders.csv": "city,amount\nMedan,1\nMedan,2\n",
    })
    follows(
        run, [sys.executable, "job.py"],
        ("echo Bandung,3 >>orders.csv", "orders.csv changed"),
        ("sed -i s/sum/median/ helper.py", "helper.py changed"),
        ("rm report.csv", "report.csv is gone"),
    )
    run.sekali.shell("touch helper.py orders.csv; rm -rf __pycache__")
    run.hit(sys.executable, "job.py")


def test_a_python_module_and_its_bytecode(run, tmp_path):
    write(tmp_path, {"lib/__init__.py": "", "lib/job.py": "print(1)"})
    env = {"PYTHONDONTWRITEBYTECODE": None}
    for option in [["-f", "lib"], []]:
        shutil.rmtree(tmp_path / "lib/__pycache__", ignore_errors=True)
        run.caches(*option, sys.executable, "-Sm", "lib.job", env=env)
        assert (tmp_path / "lib/__pycache__").exists()
    write(tmp_path, {"lib/job.py": "print(22)"})
    assert "lib/job.py changed" in run.miss(sys.executable, "-Sm", "lib.job", env=env).line
    follows(run, ["ls", "lib"], ("rm -r lib/__pycache__", "the names in lib changed"))


@pytest.mark.parametrize("remedy", ["touch helper.py", "rm -r __pycache__"])
def test_bytecode_that_python_wrongly_takes_for_current(run, tmp_path, remedy):
    words, env = [sys.executable, "-Sc", "import helper"], {"PYTHONDONTWRITEBYTECODE": None}
    run.sekali.shell("echo 'print(1)' >helper.py; touch -d @1000.1 helper.py")
    run.caches(*words, env=env)
    run.sekali.shell("touch -d @1000.2 __pycache__/*; "
                     "echo 'print(2)' >helper.py; touch -d @1000.3 helper.py")
    assert run.miss(*words, env=env).stdout == b"1\n"
    run.sekali.shell(remedy)
    assert run.miss(*words, env=env).stdout == b"2\n"


def test_a_pipeline(run, tmp_path):
    write(tmp_path, {"a.txt": "b\na\n"})
    follows(
        run, sh("cat *.txt | sort | uniq -c; [ -e flag ] && echo flag; cat link 2>&1; true"),
        ("echo a >>a.txt", "a.txt changed"),
        ("echo c >c.txt", "the names in . changed"),
        ("ln -s a.txt link", "link appeared"),
        ("ln -sfn c.txt link", "link changed"),
    )


def test_absence_symlinks_and_status(run, tmp_path):
    write(tmp_path, {"one/in": "1", "two/in": "2", "dated": ""})
    (tmp_path / "way").symlink_to("one")
    follows(
        run, sh("cat way/in; cat deep/er/in 2>&1; [ -x one/in ] && echo x; stat -c %Y dated two"),
        ("ln -sfn two way", "way changed"),
        ("mkdir deep", "deep appeared"),
        ("chmod +x one/in", "one/in changed"),
        ("touch -d 2020-01-01 dated", "dated changed"),
        ("touch -d 2020-01-01 two", "two changed"),
    )


def test_gcc_and_a_static_program(run, tmp_path):
    write(tmp_path, {"cat.c": C_PROGRAM, "late/name.h": '#define NAME "in"', "in": "a"})
    follows(
        run, ["gcc", "-static", "-Iearly", "-Ilate", "-o", "cat", "cat.c"],
        ("echo >>late/name.h", "late/name.h changed"),
        ("mkdir early; cp late/name.h early", "early appeared"),
        ("rm cat", "cat is gone"),
    )
    follows(run, ["./cat"], ("echo b >in", "in changed"))


def test_make(run, tmp_path):
    write(tmp_path, {"Makefile": "out: in\n\tcp in out\n", "in": "a"})
    for change in ["true", "echo b >in", "touch in", "rm out"]:
        time.sleep(0.02)  # past the tick of coarse timestamps
        run.sekali.shell(change)
        assert run.miss("make").stdout == b"cp in out\n"
        assert b"up to date" in run.caches("make").stdout


@pytest.mark.parametrize("script, touched", [
    ("make -s", "d/in"),
    ("find d -type f -newer out; cat d/in", "d/in"),
    ("tar -c d | cksum", "d/in"),
    ("tar -c d | cksum", "d"),
])
def test_the_times_of_a_file_that_is_also_read(run, tmp_path, script, touched):
    write(tmp_path, {"Makefile": "all: out\n\tcat d/in\nout: d/in\n\techo old\n",
                     "d/in": "a", "out": ""})
    run.sekali.shell("touch -d 2020-01-01 d/in d; touch -d 2021-01-01 out")
    follows(run, sh(script), (f"touch -d 2022-01-01 {touched}", f"{touched} changed"))


@pytest.mark.parametrize("option", ["", "-o out"])
def test_a_recipe_is_done_after_a_hit(sekali, tmp_path, option):
    write(tmp_path, {"Makefile": f"out: in also\n\tsekali run {option} sh -c 'cat in >out'\n"})
    for change in ["touch in also", "touch in", "touch also"]:
        time.sleep(0.02)
        assert sekali.shell(f"{change} && make && make -q").returncode == 0
    assert sekali.stats()["hits"] == 2


@pytest.mark.parametrize("option", [[], ["-o", "out"]])
def test_no_output_is_older_than_an_input(run, tmp_path, option):
    write(tmp_path, {"in": "a"})
    run.miss(*option, *sh("cat in >out"))
    os.utime(tmp_path / "out", (1, 1))
    run.hit(*option, *sh("cat in >out"))
    assert (tmp_path / "out").stat().st_mtime_ns >= (tmp_path / "in").stat().st_mtime_ns


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_sqlite_with_a_live_writer(run, tmp_path, mode):
    writer = subprocess.Popen(["sqlite3", "db"], cwd=tmp_path, stdin=-1, stdout=-1, bufsize=0)
    writer.stdin.write(f"pragma journal_mode={mode}; create table t(x);\n".encode())
    read_line(writer.stdout)
    for count in [1, 2, 3]:
        writer.stdin.write(b"insert into t values (1); select 'done';\n")
        read_line(writer.stdout)
        done = run.caches("sqlite3", "db", "select count(*) from t")
        assert done.stdout == b"%d\n" % count and (count == 1 or "MISS: db" in done.line)
    finish(writer)
    run.caches("sqlite3", "db", "select * from t")


def test_git_log(run):
    run.sekali.shell(f"git init -qb main . && {GIT} commit -q --allow-empty -m one")
    follows(run, ["git", "log"], (f"{GIT} commit -q --allow-empty -m two", "MISS: .git/"))


def test_node(run, tmp_path):
    write(tmp_path, {
        "job.js": "require('fs').promises.readFile(require('./name'), 'utf8').then(console.log)",
        "name.js": "module.exports = 'a'", "a": "1", "b": "2",
    })
    follows(run, ["node", "job.js"], ("echo 3 >a", "a changed"),
            ("sed -i \"s/'a'/'b'/\" name.js", "name.js changed"))


def test_the_interpreter_of_a_script(run, tmp_path):
    write(tmp_path, {"job": "#!/usr/bin/env tool\n", "direct": f"#!{tmp_path}/late/tool\n"})
    write_program(tmp_path / "late/tool", "echo late")
    run.sekali.shell("chmod +x job direct")
    run.sekali.env["PATH"] = f"{tmp_path}/early:{tmp_path}/late:{run.sekali.env['PATH']}"
    follows(run, ["./direct"], ("echo echo more >>late/tool", "late/tool changed"))
    follows(run, ["./job"], ("mkdir early; cp /bin/echo early/tool", "early appeared"))


def test_going_back_to_an_earlier_input_hits(sekali, run, tmp_path):
    for number in range(10):
        write(tmp_path, {"in": str(number)})
        run.miss("cat", "in")
    assert sekali.stats("cat")["entries"] == 8
    for number in range(2, 10):
        write(tmp_path, {"in": str(number)})
        assert run.hit("cat", "in").stdout == b"%d" % number


@pytest.mark.parametrize("script", [
    "echo made >out", "echo made >tmp; mv tmp out", "echo made | sort -o out",
    "rm -rf out tmp; mkdir -p tmp/in; echo made >tmp/in/file; mv tmp out",
])
def test_an_undeclared_output_is_as_the_command_leaves_it(run, script):
    def state():
        return run.sekali.shell("grep -R '' out").stdout

    run.settles(*sh(script))
    made = state()
    for damage in ["rm -r out", "echo edit >$(find out -type f)"]:
        run.sekali.shell(damage)
        assert "out" in run.settles(*sh(script)).line
        assert state() == made


@pytest.mark.parametrize("script", [
    "cat one/in; mv one tmp; mv two one; mv tmp two",
    "cat link/in; ln -sfn two link",
    "mkdir one/in 2>/dev/null; cat one/in; echo 2 >one/in",
])
def test_a_command_that_would_do_otherwise_the_next_time(run, tmp_path, script):
    write(tmp_path, {"one/in": "1\n", "two/in": "2\n"})
    (tmp_path / "link").symlink_to("one")
    assert [run(*sh(script)).stdout for _ in range(2)] == [b"1\n", b"2\n"]


def test_a_restore_never_mixes_versions(run, tmp_path):
    for name in "abab":
        run("-o", "d", *sh("rm -rf d; mkdir d; touch d/$0"), name)
        assert os.listdir(tmp_path / "d") == [name]


@pytest.mark.parametrize("script", [
    "[ -e out/a ] || { mkdir -p out; echo made >out/a; }",
    "mkdir out 2>/dev/null && echo made >out/a; true",
    "mkdir -p out; echo made >new; cp -n new out/a; true",
])
def test_a_restore_keeps_what_the_command_would_keep(run, tmp_path, script):
    run.miss("-o", "out", *sh(script))
    write(tmp_path, {"out/a": "edit"})
    run.miss("-o", "out", *sh(script))
    assert (tmp_path / "out/a").read_text() == "edit"


@pytest.mark.parametrize("option", [[], ["-o", "file"]])
@pytest.mark.parametrize("script, cause", [
    ("sed -i s/a/b/ file", b"edits file in place"),
    ("echo b >>file", b"appends to file"),
    ("printf b 1<>file", b"edits file in place"),
    ("tr a b <file >new; cat new >file", b"edits file in place"),
])
def test_an_edit_in_place_is_never_stored(sekali, tmp_path, option, script, cause):
    write(tmp_path, {"file": "a\n"})
    message = sekali("run", *option, *sh(script)).stderr
    assert cause in message and message.count(b"\n") == 1 and b"--output" not in message
    assert (b"--ignore" in message) == (b"appends" in cause)
    assert sekali.stats()["entries"] == 0


@pytest.mark.parametrize("ignored", ["logs/a.log", "logs", "logs/", "*.log", "l*/*.log", "./logs"])
def test_ignore(run, tmp_path, ignored):
    write(tmp_path, {"logs/a.log": "", "in": "a"})
    words = ["--ignore", ignored, *sh("echo >>logs/a.log; cat in; ls logs >/dev/null")]
    run.caches(*words)
    (tmp_path / "logs/a.log").unlink()
    run.hit(*words)
    write(tmp_path, {"in": "b"})
    assert run.miss(*words).stdout == b"b"


@pytest.mark.parametrize("script, change", [
    ("cat in", "echo b >in"), ("cat in", "echo b >in; printf a >in"), ("ls", "touch new"),
    ("[ -e new ]", "touch new"), ("stat in", "touch -d 2020-01-01 in"),
])
def test_an_input_that_changes_while_it_runs(sekali, run, gate, tmp_path, script, change):
    write(tmp_path, {"in": "a"})
    process = run.start("-v", *sh(f"{script} >/dev/null; echo seen; {Gate.WAIT}"))
    read_line(process.stdout)
    time.sleep(0.02)
    sekali.shell(change)
    gate.open()
    assert b"changed while it ran" in finish(process)[2]
    assert (sekali.stats()["entries"], sekali.stats()["unstored_input_changed"]) == (0, 1)


def test_a_second_checkout_hits(run, tmp_path):
    job = "import os, helper; print(open(os.path.abspath('in')).read(), open('../up').read())"
    words = ["--any-cwd", sys.executable, "-S", "job.py"]
    for place in ["one", "deep/er/two"]:
        write(tmp_path / place, {"p/job.py": job, "p/helper.py": "", "p/in": "a", "up": "b"})
    run.miss(*words, cwd=tmp_path / "one/p")
    shutil.rmtree(tmp_path / "one")
    second = tmp_path / "deep/er/two/p"
    run.hit(*words, cwd=second)
    for name in ["in", "../up"]:
        write(second, {name: "c"})
        assert f"{name} changed" in run.miss(*words, cwd=second).line


def test_a_path_that_is_written_out_does_not_move(run, tmp_path):
    for place in ["one", "two"]:
        write(tmp_path / place, {"job": f"cat {tmp_path}/one/in", "in": "a"})
    run.miss("--any-cwd", "sh", "job", cwd=tmp_path / "one")
    run.hit("--any-cwd", "sh", "job", cwd=tmp_path / "two")
    write(tmp_path, {"one/in": "b"})
    assert run.miss("--any-cwd", "sh", "job", cwd=tmp_path / "two").stdout == b"b"


def test_explain_runs_and_changes_nothing(sekali, store, tmp_path):
    def explain():
        return sekali("run", "--explain", *words).stdout.decode().splitlines()

    words = ["-o", "copy", *sh("cat 'i\033n' >out; cat out >copy")]
    write(tmp_path, {"i\033n": "a"})
    assert explain()[0].startswith("MISS") and not store.exists()
    sekali("run", *words)
    (tmp_path / "copy").unlink()
    rows = [row.split() for row in explain()]
    assert rows[0][0] == "HIT:" and not (tmp_path / "copy").exists()
    assert all(row in rows for row in [["content", "i\\x1bn"], ["output", "out"]])
    write(tmp_path, {"i\033n": "b"})
    assert explain()[0] == "MISS: i\\x1bn changed" and (tmp_path / "out").read_text() == "a"
    assert sekali.stats()["lookups"] == 1


def test_disable(sekali, store):
    env = {"SEKALI_DISABLE": "1"}
    done = sekali("run", "cat", input=b"a", env=env)
    assert (done.stdout, done.stderr) == (b"a", b"")
    assert b"SEKALI_DISABLE" in sekali("put", "a=1", input=b"a", env=env, status=1).stderr
    assert not store.exists()
    sekali("run", "true", env={"SEKALI_DISABLE": "0"})
    assert store.exists()
