"""Every user's named stores, in a /dev/shm of the test's own."""

import json
import os
import pwd
import signal
import subprocess
from pathlib import Path

import pytest

WEB = pwd.getpwnam("daemon")
STRANGER = 54321  # in no user database
# The SIGCONT of a hangup can cancel the stop that LeakSanitizer waits for at exit.
ON_TERMINAL = {"TERM": "xterm", "LSAN_OPTIONS": "detect_leaks=0"}

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change user")


@pytest.fixture
def host(sekali, tmp_path):
    """The command inside a mount namespace, where one user has the store "web"."""
    script = "mount -t tmpfs -o size=128m tmpfs /dev/shm && echo ready && read _"
    holder = subprocess.Popen(["unshare", "--mount", "sh", "-c", script],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    sekali.started.append(holder)
    if holder.stdout.readline() != b"ready\n":
        pytest.skip("needs a mount namespace")
    wrapper = tmp_path / "inside"
    wrapper.write_text(f'#!/bin/sh\nexec nsenter -t {holder.pid} -m "{sekali.path}" "$@"\n')
    wrapper.chmod(0o755)
    sekali.path = str(wrapper)
    sekali.shm = f"/proc/{holder.pid}/root/dev/shm"
    del sekali.env["SEKALI_STORE"]
    sekali("put", "-s", "daemon:web", "-n", "pages", "home", input=b"hello")
    return sekali


def make_unused_store(host):
    """As a library does on opening it."""
    host("add", "-s", "web", "--max-size", "4M", "k", input=bytes(3 << 20), status=1)


def test_root_sees_and_uses_everyones_stores(host):
    host("put", "-s", f"{STRANGER}:a b\x1b", "k", input=b"x")
    host("put", "k", input=b"x")
    os.makedirs(f"{host.shm}/sekali-777/planted")
    os.chown(f"{host.shm}/sekali-777", STRANGER, STRANGER)
    assert host("get", "-s", "daemon:web", "-n", "pages", "home").stdout == b"hello"
    assert os.stat(f"{host.shm}/sekali-{WEB.pw_uid}/web").st_uid == WEB.pw_uid
    stores = host.json("stores")["stores"]
    assert [(s["owner"], s["name"], s["hit_ratio"], s["findings"]) for s in stores] == [
        ("root", "default", None, 0), ("daemon", "web", 1, 0), ("54321", "a b\x1b", None, 0)]
    assert b"  54321:a b\\x1b\n" in host("stores").stdout


def test_all_stores_give_one_document(host):
    host("put", "-n", "pages", "k", input=b"x")
    metrics = host("stats", "--all-stores", "--prometheus").stdout
    subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)
    assert metrics.count(b'sekali_entries{namespace="pages"') == 2
    for command, member in [("stats", "entries"), ("doctor", "findings"), ("prune", "entries")]:
        reports = host.json(command, "--all-stores")["stores"]
        assert [(r["owner"], member in r) for r in reports] == [("root", True), ("daemon", True)]
    assert b"== daemon:web\nRemoved 1 entry" in host("prune", "--all-stores", "--all").stdout
    host("doctor", "--all-stores", "-s", "web", status=2)


def test_an_unusable_store_fails_the_report_but_spares_the_others(host):
    host("put", "k", input=b"x")
    os.chmod(f"{host.shm}/sekali-0/default", 0o777)
    done = host("doctor", "--all-stores", "--json", status=1)
    assert [report["name"] for report in json.loads(done.stdout)["stores"]] == ["web"]
    assert "writable by others" in host.json("stores")["stores"][0]["trouble"]


def test_roots_advice_covers_the_users_directory_and_brings_back_no_value(host):
    directory = f"/sekali-{WEB.pw_uid}"
    subprocess.run(["chmod", "-R", "g+w", host.shm + directory], check=True)
    advice = host("doctor", "-s", "daemon:web", status=1).stderr.decode()
    assert advice.endswith(f"run: rm -r /dev/shm{directory}\n")
    subprocess.run(["rm", "-r", host.shm + directory], check=True)
    host("put", "-s", "daemon:web", "other", input=b"x")
    assert len(host.json("ls", "-s", "daemon:web")["entries"]) == 1


def test_no_command_is_advised_for_a_directory_that_may_hold_other_files(sekali):
    sekali.store.mkdir()
    sekali.store.chmod(0o777)
    advice = sekali("put", "k", status=1).stderr
    assert b"writable by others; give the store a new directory of its own" in advice


@pytest.mark.parametrize("taken", ["", "/web"])
def test_a_store_that_root_has_taken_is_listed_with_advice_that_works(host, taken):
    subprocess.run(["chown", "-R", "root", f"{host.shm}/sekali-{WEB.pw_uid}{taken}"], check=True)
    done = host("stores")
    assert b"  daemon:web\n" in done.stdout
    advice = done.stderr.decode().partition("run as root: ")[2]
    assert advice == f"rm -r /dev/shm/sekali-{WEB.pw_uid}{taken}\n"
    subprocess.run(advice.replace("/dev/shm", host.shm), shell=True, check=True)
    host("put", "-s", "daemon:web", "k", input=b"x")
    host("doctor", "--all-stores")


def test_a_report_with_no_store_names_all_of_them(host):
    host("put", "-s", f"{STRANGER}:default", "k", input=b"x")
    hints = host("doctor", status=1).stderr
    assert b"-s daemon:web\n" in hints and b"-s 54321:default\n" in hints


def test_a_hint_for_root_names_the_owner_that_it_became(host):
    assert host("doctor", "-s", "daemon:wbe", status=1).stderr.endswith(b" -s daemon:web\n")


@pytest.mark.parametrize("is_made", [False, True])
@pytest.mark.parametrize("removal", [
    ["del", "home"], ["del", "--key", "0" * 12], ["prune", "--all"], ["clear"], ["invalidate", "t"]
])
def test_a_removal_names_the_other_users_store(host, removal, is_made):
    if is_made:  # as a library does on opening it
        host("run", "-s", "web", "--declared-only", "false", status=1)
    assert b"daemon:web" in host(*removal, "-s", "web", status=1).stderr
    host(*removal, "-s", "nobodys")


@pytest.mark.parametrize("store", [[], ["-s", "daemon:wbe"]])
@pytest.mark.parametrize("removal", [["clear"], ["invalidate", "t"], ["prune", "--all"]])
def test_a_removal_that_finds_no_store_names_those_there_are(host, removal, store):
    assert host(*removal, *store).stderr.endswith(b" -s daemon:web\n")


@pytest.mark.parametrize("is_made", [False, True])
def test_a_report_of_an_unused_store_names_only_its_namesake(host, is_made):
    host("put", "-s", "other", "k", input=b"x")
    if is_made:
        make_unused_store(host)
    hints = host("doctor", "-s", "web", status=int(not is_made)).stderr
    assert b"-s daemon:web\n" in hints and b"-s other" not in hints


@pytest.mark.parametrize("typed, cause", [
    ("Daemon:web", b"did you mean 'daemon'"), ("dæmon:web", b"has no user"),
    ("daemon :web", b"has no user"), (":web", b"has no user"), ("4294967296:web", b"has no user"),
    ("daemon:", b"needs a store's name"), ("daemon: web", b"needs a store's name"),
    ("daemon:..", b"needs a store's name"),
])
def test_a_mistyped_store_is_explained(host, typed, cause):
    assert cause in host("stats", "-s", typed, status=2).stderr


def test_top_opens_the_only_store(host, terminal):
    host.start("top", env=ON_TERMINAL, **terminal.attach())
    terminal.expect(b"pages")
    assert b"pages" in host("top", "-i", "100ms").stdout


@pytest.mark.parametrize("named", [[], ["-s", "web"]])
def test_top_offers_the_stores(host, terminal, named):
    host("put", "-n", "mine", "k", input=b"x")
    top = host.start("top", *named, env=ON_TERMINAL, **terminal.attach())
    assert b"root:default" in terminal.expect(b"daemon:web")
    terminal.type(b"j\r")
    terminal.expect(b"pages")
    [child] = Path(f"/proc/{top.pid}/task/{top.pid}/children").read_text().split()
    assert "Uid:" + f"\t{WEB.pw_uid}" * 4 in Path(f"/proc/{child}/status").read_text()


def test_top_offers_the_namesake_of_an_unused_store(host, terminal):
    make_unused_store(host)
    host.start("top", "-s", "web", env=ON_TERMINAL, **terminal.attach())
    terminal.expect(b"daemon:web")


def test_top_goes_from_one_users_store_to_anothers(host, terminal):
    host("put", "-s", f"{STRANGER}:shop", "-n", "BASKETS", "k", input=b"x")
    top = host.start("top", "-s", "daemon:web", env=ON_TERMINAL, **terminal.attach())
    terminal.expect(b"pages")
    terminal.type(b"o")
    terminal.expect(b"54321:shop")
    terminal.type(b"j\r")
    terminal.expect(b"BASKETS")
    top.terminate()
    assert top.wait(30) == -signal.SIGTERM
