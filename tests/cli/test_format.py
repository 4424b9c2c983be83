"""Stores that a release wrote must open in every later one.

store-1.tar.xz holds VALUES, put into a 4 MiB store by release 0.1.0. It is never made again.
"""

import json
import os
import tarfile
import tempfile
from pathlib import Path

import pytest

VALUES = {size: (bytes(range(251)) * 2000)[:size] for size in [0, 100, 2000, 4096, 9000, 300000]}


@pytest.mark.skipif(os.sysconf("SC_PAGESIZE") != 4096, reason="it was written with 4 KiB pages")
@pytest.mark.parametrize("parent", ["/dev/shm", "/var/tmp"])
def test_a_store_of_format_1_opens_whole(sekali, parent):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        open_whole(sekali, Path(folder))


def open_whole(sekali, store):
    with tarfile.open(Path(__file__).with_name("store-1.tar.xz")) as archive:
        for member in archive:
            (store / member.name).write_bytes(archive.extractfile(member).read())
            (store / member.name).chmod(0o600)

    def entries():
        return json.loads(sekali("ls", "-s", store, "-n", "kept", "--json").stdout)["entries"]

    assert len(entries()) == len(VALUES)
    assert not list(store.glob("sekali-1.*"))
    for size, value in VALUES.items():
        key = ["-s", store, "-n", "kept", f"size:={size}", "kind=café"]
        assert sekali("get", *key).stdout == value
        sekali("del", *key)
        sekali("get", *key, status=1)
    assert not entries()
