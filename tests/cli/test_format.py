"""Stores that a release wrote must open in every later one, so these archives are never made again.

store-1.tar.xz is a 4 MiB store of release 0.1.0, and store-2.tar.xz one of 0.2.0. Both hold VALUES.
The second also holds what its own tests name.
"""

import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

VALUES = {size: (bytes(range(251)) * 2000)[:size] for size in [0, 100, 2000, 4096, 9000, 300000]}
YEAR_SECONDS = 365 * 86400

pytestmark = pytest.mark.skipif(
    os.sysconf("SC_PAGESIZE") != 4096, reason="they were written with 4 KiB pages"
)


@pytest.fixture(params=["/dev/shm", "/var/tmp"])
def store(request):
    with tempfile.TemporaryDirectory(dir=request.param) as folder:
        yield Path(folder)


def unpack(version, store):
    with tarfile.open(Path(__file__).with_name(f"store-{version}.tar.xz")) as archive:
        for member in archive:
            (store / member.name).write_bytes(archive.extractfile(member).read())
            (store / member.name).chmod(0o600)


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_opens_whole(sekali, store, version):
    def entries():
        return sekali.json("ls", "-n", "kept")["entries"]

    unpack(version, store)
    assert len(entries()) == len(VALUES)
    assert not list(store.glob("sekali-1.*"))
    for size, value in VALUES.items():
        key = ["-n", "kept", f"size:={size}", "kind=café"]
        assert sekali("get", *key).stdout == value
        sekali("del", *key)
        sekali("get", *key, status=1)
    assert not entries()


def test_what_was_removed_stays_removed(sekali, store):
    unpack(2, store)
    sekali("get", "deleted", status=1)
    sekali("get", "invalidated", status=1)
    sekali("get", "-n", "cleared", "before", status=1)
    assert sekali("get", "-n", "cleared", "after").stdout == b"after"
    assert sekali("get", "replaced").stdout == b"new"


def test_tags_counters_and_ttls_go_on(sekali, store):
    unpack(2, store)
    assert sekali("get", "tagged").stdout == b"tagged"
    sekali("invalidate", "product:42")
    sekali("get", "tagged", status=1)
    assert sekali("increment", "visits").stdout == b"42\n"
    assert 0 < float(sekali("ttl", "century").stdout) < 100 * YEAR_SECONDS
    sekali("get", "expired", status=1)


@pytest.mark.parametrize("text, hits", [("first", True), ("second", True), ("third", False)])
def test_found_inputs_still_choose_a_variant(sekali, store, text, hits):
    unpack(2, store)
    (sekali.cwd / "input.txt").write_text(text)
    (sekali.cwd / "input.txt").chmod(0o644)
    seed = [os.environ["SEKALI_SEED"], "found", "input.txt"]
    assert subprocess.run(seed, env=sekali.env, cwd=sekali.cwd).returncode == (0 if hits else 1)
