"""Why jobs miss: the recent misses, findings from a few runs, and finding an entry again."""

import re
import shlex
import sys
from pathlib import Path

import pytest

WIDE = {f"FILLER_{i}": "x" for i in range(40)}


def findings(sekali):
    return sekali.json("doctor", status=None)["findings"]


def advised_options(finding):
    return shlex.split(re.search(r"add (--.*)\.$", finding["advice"])[1])


def reasons(sekali):
    return [miss["why"] for miss in sekali.json("stats", "--misses")["misses"]]


@pytest.mark.parametrize("is_wide", [False, True])
def test_five_runs_name_a_variable_and_the_advice_works(sekali, is_wide):
    base = WIDE if is_wide else {name: None for name in sekali.env if name != "SEKALI_STORE"}

    def run(day, *options):
        return sekali("run", "-v", *options, "/bin/echo", "sum", env={**base, "JOB_ID": str(day)})

    for day in range(5):
        run(day)
    [finding] = findings(sekali)
    assert (finding["kind"], finding["fields"]) == ("needless_field", ["$JOB_ID"])
    run(5, *advised_options(finding))
    assert b"HIT" in run(6, *advised_options(finding)).stderr
    assert findings(sekali) == []


def run_daily(sekali, script, days, *options):
    for day in days:
        (sekali.cwd / "the stamp").write_text(str(day))
        done = sekali("run", "-v", *options, "sh", "-c", script)
    return done


def test_five_runs_name_a_file_and_the_advice_works(sekali):
    script = "cat 'the stamp' >/dev/null; echo sum"
    run_daily(sekali, script, range(5))
    [finding] = findings(sekali)
    assert advised_options(finding) == ["--ignore", "the stamp"]
    assert reasons(sekali)[0] == "the stamp changed"
    assert b"HIT" in run_daily(sekali, script, [5, 6], *advised_options(finding)).stderr


@pytest.mark.parametrize("name", ["l'été", "-n", "$PRICE", "a{1,2}"])
def test_the_advice_for_an_odd_name_can_be_pasted(sekali, name):
    def run(day, *options):
        (sekali.cwd / name).write_text(str(day))
        return sekali("run", "-v", *options, "sh", "-c", ': <"$0"', name)

    for day in range(5):
        run(day)
    options = advised_options(findings(sekali)[0])
    run(5, *options)
    assert b"HIT" in run(6, *options).stderr


def test_data_that_has_not_yet_changed_the_result_gets_no_option(sekali):
    for day in range(5):
        (sekali.cwd / "events.csv").write_text("ok\n" * day)
        sekali("run", "--cache-exit", "1", "grep", "-c", "ERROR", "events.csv", status=1)
    [finding] = findings(sekali)
    assert (finding["kind"], finding["fields"]) == ("never_hits", ["events.csv"])
    assert "--ignore" not in finding["advice"]


def test_a_search_path_is_not_to_be_ignored(sekali):
    for day in range(5):
        sekali("run", "/bin/echo", env={"PYTHONPATH": f"/releases/{day}"})
    assert findings(sekali)[0]["advice"].endswith("keep $PYTHONPATH the same.")


def test_a_file_that_only_changes_an_output_file_is_not_blamed(sekali):
    run_daily(sekali, "cat 'the stamp' >out", range(6))
    assert sekali.stats()["stored"] == 6 and findings(sekali) == []


def test_edits_of_a_script_that_change_no_result_are_not_blamed(sekali):
    for edit in range(6):
        (sekali.cwd / "job.sh").write_text(f"echo sum # {edit}")
        sekali("run", "sh", "job.sh")
    assert reasons(sekali)[0] == "job.sh changed" and findings(sekali) == []


def test_a_file_that_once_mattered_gets_evidence_and_no_option(sekali):
    run_daily(sekali, "grep -c 0 'the stamp'; true", range(6))
    [finding] = findings(sekali)
    assert (finding["kind"], finding["fields"]) == ("never_hits", ["the stamp"])
    assert "--ignore" not in finding["advice"]


def test_the_list_says_why_nothing_was_stored(sekali):
    sekali("run", "--max-size", "4M", "sh", "-c", "exit 3", status=3)
    sekali("run", "head", "-c", "3000000", "/dev/zero")
    sekali("run", "date")
    dated, large, failed = reasons(sekali)
    assert "not stored: exit status 3" in failed and "over the 2" in large
    assert re.search("not stored: .*(date|clock)", dated)
    assert b"sh: not seen before; not stored: exit" in sekali("stats", "--misses").stdout
    sekali("stats", "--reset")
    assert reasons(sekali) == []


@pytest.mark.parametrize("ending, why", [("exit 1", b"failed"), ("kill -9 $PPID", b"killed")])
def test_a_waiter_says_what_became_of_the_owner(sekali, ending, why):
    job = ["run", "-v", "--declared-only", "sh", "-c",
           f"if mkdir first; then echo began; until [ -e go ]; do sleep 0.01; done; {ending}; fi"]
    owner = sekali.start(*job)
    assert owner.stdout.readline() == b"began\n"
    waiter = sekali.start(*job)
    while not re.search(rb"^ +sh .* 1$", sekali("top", "-i", "100ms").stdout, re.M):
        assert waiter.poll() is None
    (sekali.cwd / "go").touch()
    assert re.search(b"MISS: .*waited for (was )?" + why, waiter.communicate()[1])


def test_each_script_has_a_namespace_and_no_argument_is_kept(sekali):
    python = Path(sys.executable).name
    for name in ("sales.py", "stock.py", "job.sh"):
        (sekali.cwd / name).write_text("")
    for words in (["./sales.py", "SECRET"], ["-u", "stock.py"], ["-m", "sales", "SECRET"],
                  ["-c", "'SECRET'"], ["-X", "SECRET", "sales.py"]):
        sekali("run", "--declared-only", sys.executable, *words)
    sekali("run", "--declared-only", "sh", "-e", "job.sh")
    sekali("run", "--declared-only", "sh", "-s", "SECRET")
    assert {entry["namespace"] for entry in sekali.json("ls")["entries"]} == {
        f"{python} sales.py", f"{python} stock.py", f"{python} -m sales", python, "sh job.sh", "sh"}
    assert not any(b"SECRET" in file.read_bytes() for file in sekali.store.iterdir())


def test_del_takes_the_key_that_ls_shows(sekali):
    sekali("put", "kept", input=b"x")
    sekali("run", "echo", "hello")
    [key] = re.findall(rb"^(\w+) .* echo$", sekali("ls").stdout, re.M)
    sekali("del", "--existing", "--key", key.upper())
    sekali("del", "--existing", "--key", key, status=1)
    assert b"MISS" in sekali("run", "-v", "echo", "hello").stderr
    sekali("get", "kept")
    for wrong in (key[:11], key + b" ", b"0x" + key, "é" * 12, "0" * 65):
        assert b"hexadecimal digits" in sekali("del", "--key", wrong, status=2).stderr
