"""Stores that a release wrote must open in every later one.

store-1.tar.xz holds VALUES, put into a 4 MiB store by release 0.1.0. It is never made again.
"""

import os
import tarfile
from pathlib import Path

import pytest

VALUES = {size: (bytes(range(251)) * 2000)[:size] for size in [0, 100, 2000, 4096, 9000, 300000]}


@pytest.mark.skipif(os.sysconf("SC_PAGESIZE") != 4096, reason="it was written with 4 KiB pages")
def test_a_store_of_format_1_opens_whole(sekali):
    with tarfile.open(Path(__file__).with_name("store-1.tar.xz")) as archive:
        sekali.store.mkdir(mode=0o700, exist_ok=True)
        for member in archive:
            (sekali.store / member.name).write_bytes(archive.extractfile(member).read())
            (sekali.store / member.name).chmod(0o600)

    assert sekali.stats("kept")["entries"] == len(VALUES)
    for size, value in VALUES.items():
        key = ["-n", "kept", f"size:={size}", "kind=café"]
        assert sekali("get", *key).stdout == value
        sekali("del", *key)
        sekali("get", *key, status=1)
    assert sekali.stats("kept")["entries"] == 0
