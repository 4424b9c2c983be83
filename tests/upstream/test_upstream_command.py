"""The command on several hosts."""

import pytest

from fleet import SECRET

SCRIPT = "cat input; echo ran >>../runs"


def test_run_shares_a_result_and_checks_its_inputs(sekali, settings, tmp_path):
    work = tmp_path / "work"
    work.mkdir()

    def run(name, *options, **changes):
        return sekali("run", *options, "--ignore", str(tmp_path / "runs"), "--tag", "sales", "--",
                      "sh", "-c", SCRIPT, env=settings(name, **changes), cwd=work, status=None)

    def runs():
        return (tmp_path / "runs").read_text().count("ran")

    (work / "input").write_text("one")
    assert run("a").stdout == b"one"
    assert b"HIT" in run("d", "--explain").stdout
    (work / "input").unlink()
    (work / "input").write_text("one")
    assert (run("b").stdout, runs()) == (b"one", 1)
    alone = run("b", SEKALI_UPSTREAM=None, SEKALI_UPSTREAM_SECRET=None)
    assert (alone.stdout, runs()) == (b"one", 1)
    (work / "input").write_text("two")
    assert (run("c").stdout, run("a").stdout, runs()) == (b"two", b"two", 2)
    sekali("invalidate", "sales", env=settings("with-no-store"))
    assert (run("e").stdout, runs()) == (b"two", 3)


def test_hosts_with_no_store_get_and_remove(sekali, settings):
    sekali("put", "name=x", input=b"value", env=settings("a"))
    assert sekali("get", "name=x", env=settings("b")).stdout == b"value"
    sekali("del", "name=x", env=settings("c"))
    sekali("get", "name=x", env=settings("d"), status=1)


@pytest.mark.parametrize("removal", [
    ["del", "name=x"], ["invalidate", "sales"], ["clear", "-n", "default"], ["clear"]])
def test_a_removal_without_the_settings_is_passed_on(sekali, settings, removal):
    sekali("put", "--tag", "sales", "name=x", input=b"old", env=settings("a"))
    sekali(*removal, env=settings("a", SEKALI_UPSTREAM=None, SEKALI_UPSTREAM_SECRET=None))
    sekali("get", "name=x", env=settings("a"), status=1)
    sekali("get", "name=x", env=settings("b"), status=1)


def listed_key(sekali, env):
    [entry] = sekali.json("ls", env=env)["entries"]
    return entry["key"]


def test_del_key_ends_a_value_on_the_server_or_fails(sekali, settings):
    sekali("put", "name=x", input=b"value", env=settings("a"))
    key = listed_key(sekali, settings("a"))
    assert b"lists no key" in sekali("del", "--key", key, env=settings("b"), status=1).stderr
    sekali("del", "--key", key, env=settings("a"))
    sekali("get", "name=x", env=settings("c"), status=1)


def test_del_key_ends_a_result_with_found_inputs_on_the_server(sekali, settings):
    def run(name):
        return sekali("run", "-v", "cat", "input", env=settings(name)).stderr

    (sekali.cwd / "input").write_text("one")
    assert b"MISS" in run("a") and b"HIT" in run("b")
    sekali("del", "--key", listed_key(sekali, settings("b")), env=settings("b"))
    assert b"MISS" in run("c")


def test_an_outage_is_told_without_the_secret(sekali, settings, server):
    env = settings("a")
    server.kill()
    done = sekali("run", "--", "echo", "hello", env=env)
    assert done.stdout == b"hello\n" and b"upstream" in done.stderr
    for words in ["del", "name=x"], ["clear"], ["invalidate", "tag"]:
        assert b"other hosts have not heard" in sekali(*words, env=env, status=1).stderr
    for words in ["stats"], ["stats", "--prometheus"], ["ls"], ["doctor"]:
        done = sekali(*words, env=env, status=None)
        assert SECRET.encode() not in done.stdout + done.stderr
    assert b"upstream_trouble" in sekali("stats", "--prometheus", env=env).stdout


def test_looking_at_a_store_leaves_it_alone(sekali, settings, server):
    sekali("put", "name=x", input=b"value", env=settings("a", SEKALI_UPSTREAM=None))
    assert len(sekali("ls", env=settings("a")).stdout.splitlines()) > 0
    sekali("get", "name=x", env=settings("a", SEKALI_UPSTREAM=" "))
    assert server("KEYS", "*") == []
