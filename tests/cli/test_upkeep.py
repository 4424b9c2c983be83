"""prune and resize, root's care of other users' stores, and the systemd units."""

import os
import re
import subprocess
from pathlib import Path

import pytest

MIB = 1 << 20
USER, GROUP, STRANGER = 54321, 54322, 54323  # in no user database
UNITS = Path(__file__).parents[2] / "contrib" / "systemd"

PROTECTS_SYMLINKS = Path("/proc/sys/fs/protected_symlinks").read_text() == "1\n"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change user")


@pytest.fixture
def filled(sekali):
    """A megabyte in each of three namespaces; only that in "hit" was read."""
    for name in ("hit", "idle", "spare"):
        sekali("put", "-n", name, "k=v", "--max-size", "32M", input=bytes(MIB))
    sekali("get", "-n", "hit", "k=v")
    return sekali


@pytest.mark.parametrize("args, left", [
    ([], {"hit", "idle", "spare"}),
    (["--all"], set()),
    (["--all", "-n", "idle"], {"hit", "spare"}),
    (["--never-hit"], {"hit"}),
    (["--older-than", "0"], set()),
    (["--older-than", "1h", "--never-hit"], {"hit", "idle", "spare"}),
    (["--to-size", "0"], set()),
    (["--to-size", "16m"], {"hit", "idle", "spare"}),
])
def test_prune_chooses(filled, args, left):
    planned = filled.json("prune", "--dry-run", *args)
    assert planned["dry_run"] and filled.stats()["entries"] == 3
    report = filled.json("prune", *args)
    assert {entry["namespace"] for entry in filled.json("ls")["entries"]} == left
    assert planned["entries"] == report["entries"] == 3 - len(left)
    assert report["value_bytes"] == report["entries"] * MIB
    assert report["freed_bytes"] >= report["value_bytes"] * 0.8


def test_prune_shows_progress_only_on_a_terminal(filled, seed, terminal):
    seed("entries", "5000")
    done = filled("prune", "--all", "--dry-run")
    assert done.stdout.startswith(b"Would remove 5003 entries") and not done.stderr
    filled("prune", "--all", env={"TERM": "xterm"}, **terminal.attach())
    screen = terminal.expect(b"the store takes")
    assert re.match(rb"(\rsekali: pruning, \d+% done\033\[K)+\r\033\[KRemoved 5003 entries", screen)


def test_prune_fails_on_a_namespace_that_it_cannot_single_out(sekali):
    assert sekali.shell("for n in {1..260}; do sekali put -n n$n k=v; done").returncode == 0
    assert b"(other)" in sekali("prune", "--all", "-n", "n260", status=1).stderr
    assert sekali.json("prune", "--all", "-n", "(other)")["entries"] == 6


def test_resize(filled):
    filled("resize", "1.5g")
    assert (filled.stats()["max_size_bytes"], filled.stats()["entries"]) == (1536 * MIB, 3)
    filled("resize", "4MiB")
    assert filled.stats()["size_bytes"] <= filled.stats()["max_size_bytes"] == 4 * MIB


def give_away(store, group=GROUP):
    subprocess.run(["chown", "-R", f"{USER}:{group}", store.parent], check=True)


@needs_root
@pytest.mark.parametrize("group, kept", [(GROUP, GROUP), (0, 65534)])
def test_root_becomes_the_owner_for_good(sekali, seed, group, kept):
    seed("entries", "5000")
    give_away(sekali.store, group)
    listing = sekali.start("ls", extra_groups=[0, STRANGER])
    assert listing.stdout.readline().startswith(b"KEY")  # the rest fills the pipe, so it stays
    lines = Path(f"/proc/{listing.pid}/status").read_text().splitlines()
    status = {name: values for name, *values in map(str.split, lines)}
    assert (status["Uid:"], status["Gid:"]) == ([str(USER)] * 4, [str(kept)] * 4)
    assert status["Groups:"] == [] and int(status["CapPrm:"][0], 16) == 0


@needs_root
def test_root_uses_the_store_as_its_owner(filled):
    give_away(filled.store)
    filled("put", "large", input=bytes(MIB))
    assert filled("get", "large").stdout == bytes(MIB)
    assert {file.stat().st_uid for file in filled.store.iterdir()} == {USER}
    filled("del", "--existing", "large")
    assert b"spare" in filled("top").stdout
    filled("doctor")
    filled("resize", "64M")
    assert filled.json("prune", "--all", "-s", f"{filled.store}/")["entries"] == 3
    assert {file.stat().st_uid for file in filled.store.iterdir()} == {USER}


@needs_root
@pytest.mark.parametrize("target, rest", [("store", ""), ("store", "/"), (".", "/store")])
def test_root_follows_no_planted_symlink(filled, target, rest):
    shared = filled.store.parent / "shared"
    shared.mkdir()
    give_away(filled.store)
    os.chown(shared, 0, 0)
    shared.chmod(0o1777)
    (shared / "planted").symlink_to(filled.store.parent / target)
    os.lchown(shared / "planted", STRANGER, STRANGER)
    refusal = filled("prune", "--all", "-s", f"{shared}/planted{rest}", status=1).stderr
    # Under fs.protected_symlinks root cannot see whose store it is, and is refused before the link.
    assert b"symlink" in refusal or (PROTECTS_SYMLINKS and b"belongs to another user" in refusal)
    assert filled.stats()["entries"] == 3


@pytest.fixture
def service(sekali, tmp_path):
    """The service's file, for the command under test."""
    text = (UNITS / "sekali-prune.service.in").read_text()
    path = tmp_path / "sekali-prune.service"
    path.write_text(text.replace("@bindir@", os.path.dirname(sekali.path)))
    return path


def test_units_are_valid(service):
    verify = ["systemd-analyze", "verify", "--man=no", service, UNITS / "sekali-prune.timer"]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert done.returncode == 0 and "sekali" not in done.stderr, done.stderr


@needs_root
def test_service_prunes_every_users_stores(sekali, service):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace, for a /dev/shm of its own")
    command = re.search("^ExecStart=(.*)", service.read_text(), re.M)[1]
    capabilities = re.findall(r"CAP_(\w+)", service.read_text())
    (sekali.cwd / "script").write_text(f"""
        set -e
        mount -t tmpfs -o size=64m tmpfs /dev/shm
        sekali put -s 'a b' k=v
        sekali put -s web k=v
        mv /dev/shm/sekali-0 /dev/shm/sekali-{USER}
        chown -R {USER}:{GROUP} /dev/shm/sekali-{USER}
        sekali put -s default k=v
        setpriv --no-new-privs --bounding-set -all,+{",+".join(capabilities).lower()} {command}
    """)
    done = sekali.shell("unshare --mount sh script")
    assert done.stdout.count(b"Removed 0 entries") == 3, done.stderr
