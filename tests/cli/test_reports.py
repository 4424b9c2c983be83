"""ls, stats and doctor, in all their forms."""

import json
import re
import subprocess

import pytest

import option_tables

ODD_NAMES = [b'q"uote\\', b"new\nline", b"\033[2J", b"\\x1b[2J", b"\xff", b"\xfe", b"\\xff",
             "\u009b31m".encode(), "a\u202eb".encode(), "café 日本".encode(), b"%s%n"]
ACTS_ON_A_TERMINAL = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202e]")


def unescape(name):
    return re.sub(rb"\\x([0-9a-f]{2})", lambda byte: bytes([int(byte[1], 16)]), name.encode())


def metrics(sekali):
    """The samples as {(metric, namespace): value}, once promtool has accepted them."""
    text = sekali("stats", "--prometheus").stdout
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    samples = re.findall(r'^sekali_(\w+){(?:namespace=(".*"),)?store=".*"} (.*)$', text.decode(),
                         re.M)
    return {(name, json.loads(label or "null")): float(value) for name, label, value in samples}


@pytest.fixture
def used(sekali):
    """Namespace a has three hits and a miss; b has an entry with a TTL, never hit."""
    sekali("put", "-n", "a", "k=1", "--max-size", "16M", input=b"12345")
    sekali("put", "-n", "b", "k=1", "--ttl", "1h", input=b"123")
    for _ in range(3):
        sekali("get", "-n", "a", "k=1")
    sekali("get", "-n", "a", "k=2", status=1)
    return sekali


def test_every_form_has_every_counter(used):
    stats, samples, text = used.stats(), metrics(used), used("stats").stdout.decode()
    assert (stats["version"], stats["entries"], stats["lookups"], stats["hits"]) == (1, 2, 4, 3)
    assert 0 < stats["size_bytes"] < stats["max_size_bytes"] == 16 << 20
    assert samples["max_size_bytes", None] == 16 << 20
    assert re.search(r"^  hits +3 +75\.0% of lookups$", text, re.M)
    assert re.search(r" 0 +- .* b$", text, re.M)

    counters = dict(option_tables.section(option_tables.help_text("stats"), "Counters"))
    assert counters.keys() == stats["namespaces"]["a"].keys()
    for name, value in stats["namespaces"]["a"].items():
        assert samples.get((name, "a"), samples.get((name + "_total", "a"))) == value
        assert name in stats and re.search(rf"^ *{name} ", text, re.M)


def test_one_namespace(used):
    stats = used.json("stats", "-n", "b")
    assert list(stats["namespaces"]) == ["b"] and (stats["entries"], stats["hits"]) == (1, 0)
    assert [entry["namespace"] for entry in used.json("ls", "-n", "b")["entries"]] == ["b"]
    assert used.json("ls", "-n", "none") == {"version": 1, "entries": []}


@pytest.mark.parametrize("name", ["ls", "stats", "doctor", "prune"])
def test_a_mistyped_namespace_is_pointed_out(sekali, name):
    sekali("put", "-n", "counter", "k=v")
    assert b"did you mean 'counter'" in sekali(name, "-n", "Countre").stderr
    assert not sekali(name, "-n", "counter").stderr


def test_reset_prints_first_and_keeps_entries(used):
    used("stats", "--reset", "-n", "b")
    assert used.shell("sekali stats --reset > /dev/full").returncode == 1
    assert used.json("stats", "--reset")["hits"] == 3
    assert (used.stats()["hits"], used.stats()["entries"]) == (0, 2)


def test_ls(used):
    a, b = sorted(used.json("ls")["entries"], key=lambda entry: entry["namespace"])
    assert (a["size_bytes"], a["ever_hit"], a["ttl_left_seconds"]) == (5, True, None)
    assert (b["size_bytes"], b["ever_hit"], b["tag"]) == (3, False, "raw")
    assert b["age_seconds"] + b["ttl_left_seconds"] == pytest.approx(3600, abs=1)
    text = used("ls").stdout.decode()
    assert re.search(rf"^{a['key'][:12]} +5 B .* - +yes +a$", text, re.M)
    assert len(text.splitlines()) == 3


def test_ls_of_many_entries_is_whole_and_quiet_under_head(sekali, seed):
    seed("entries", "5000")
    assert len({entry["key"] for entry in sekali.json("ls")["entries"]}) == 5000
    for script in ("sekali ls | head -1", "trap '' PIPE; sekali ls --json | head -1"):
        done = sekali.shell(script)
        assert done.stdout.count(b"\n") == 1 and not done.stderr


def test_odd_names_stay_text_and_distinct(sekali):
    for name in ODD_NAMES:
        sekali("put", "-n", name, "k=v")
    in_stats = sekali.stats()["namespaces"]
    assert "new\nline" in in_stats and "café 日本" in in_stats
    in_ls_json = [entry["namespace"] for entry in sekali.json("ls")["entries"]]
    in_ls = re.findall(" no +(.*)", sekali("ls").stdout.decode())
    in_metrics = [label for metric, label in metrics(sekali) if metric == "entries"]
    for names in (in_stats, in_ls_json, in_ls, in_metrics):
        assert sorted(map(unescape, names)) == sorted(ODD_NAMES)
    for args in (["ls"], ["ls", "--json"], ["stats"], ["stats", "--json"],
                 ["stats", "--prometheus"]):
        assert not ACTS_ON_A_TERMINAL.search(sekali(*args).stdout.decode())


def test_doctor_on_a_healthy_store(used):
    assert used.json("doctor") == {"version": 1, "findings": []}
    assert used("doctor").stdout == b"No findings, with 75.0% hits in 4 lookups.\n"


def test_doctor_names_the_field(used, seed):
    seed("visits", "counter\033", "mouse\033")
    (finding,) = used.json("doctor", status=1)["findings"]
    assert (finding["namespace"], finding["kind"]) == ("counter\033", "needless_field")
    assert finding["fields"] == ["mouse\033"] and finding["hit_ratio"] == 0
    assert finding["hit_ratio_without"] == pytest.approx(0.5, abs=0.05)

    text = used("doctor", status=1).stdout.decode()
    assert text.startswith("counter\\x1b: needless_field\n") and "mouse\\x1b" in text
    assert not ACTS_ON_A_TERMINAL.search(text)
    used("doctor", "-n", "a")
    assert f"1 finding. Run: sekali doctor -s {used.store}\n".encode() in used("stats").stdout
    assert metrics(used)["findings", "counter\\x1b"] == 1
