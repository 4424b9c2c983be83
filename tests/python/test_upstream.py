"""A Cache with an upstream of its own, which is a real server."""

import os
import pickle
import socket
import subprocess
import time
import traceback
from pathlib import Path

import pytest
import sekali

SECRET = "correct horse battery staple"
PASSWORD = "open-sesame"


@pytest.fixture
def server(store, monkeypatch):
    path = str(store.parent / "socket")
    process = subprocess.Popen(
        ["redis-server", "--port", "0", "--save", "", "--unixsocket", path, "--dir", store.parent],
        stdout=subprocess.DEVNULL)
    process.address = "unix://" + path
    monkeypatch.setenv("SEKALI_UPSTREAM_TIMEOUT", "30s")
    with socket.socket(socket.AF_UNIX) as connection:
        while connection.connect_ex(path):
            assert process.poll() is None
            time.sleep(0.01)
    yield process
    process.kill()
    process.wait()


@pytest.fixture
def host(store, server):
    return lambda name: sekali.Cache(
        store.parent / name, upstream=server.address, upstream_secret=SECRET)


def test_two_stores_share_a_value(host):
    assert host("a").fetch("n", "k", lambda: 1) == host("b").fetch("n", "k", lambda: 2) == 1


@pytest.mark.parametrize("pool", [
    "ProcessPoolExecutor(1, get_context('spawn')).submit(cache.put, 'n', 'k', 7).result()",
    "import joblib; joblib.Parallel(2)([joblib.delayed(cache.put)('n', 'k', 7)])",
])
def test_a_worker_has_the_upstream(server, host, project, pool):
    project.write("main.py", f"""
        import sekali
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        if __name__ == "__main__":
            cache = sekali.Cache(upstream={server.address!r}, upstream_secret={SECRET!r})
            {pool}
    """)
    project.run(SEKALI_UPSTREAM_TIMEOUT="30s")
    assert host("b").get("n", "k") == 7


def test_no_secret_is_shown_pickled_or_stored(store, server, host):
    cache = host("a")
    holder = cache.memoize(ignore="token")(lambda cache, token: [cache, pickle.dumps(cache)])
    assert holder(cache, SECRET)[0].path == holder(cache, SECRET)[0].path == cache.path
    assert cache.stats()["hits"] == 1
    shown = [repr(cache), repr(vars(cache)), str(pickle.dumps(cache))]
    with socket.socket() as refusing, pytest.warns(sekali.CacheWarning) as caught:
        refusing.bind(("127.0.0.1", 0))
        address = f"redis://user:{PASSWORD}@127.0.0.1:{refusing.getsockname()[1]}"
        for wrong in address, address + "/x", "x" + address:
            cache = sekali.Cache(store, upstream=wrong, upstream_secret=SECRET)
            assert cache.fetch("n", wrong[-1], lambda: [cache])
            shown += [str(cache.status), str(pickle.dumps(cache))]
    for wrong in SECRET.encode(), SECRET + "\0", SECRET + "\udc80":
        with pytest.raises((TypeError, ValueError)) as raised:
            sekali.Cache(store, upstream=address, upstream_secret=wrong)
        shown += [repr(raised.value), *traceback.format_exception_only(raised.value)]
    shown = repr(shown + [warning.message for warning in caught]).encode()
    files = [path for path in Path(store.parent).rglob("*") if path.is_file()]
    for data in shown, *(path.read_bytes() for path in files if os.path.getsize(path) < 1 << 26):
        assert SECRET.encode() not in data and PASSWORD.encode() not in data


def test_a_pickle_that_outlives_its_sender_caches_nothing(server, project):
    project.run("-c", f"""if True:
        import pickle, sekali
        cache = sekali.Cache(upstream={server.address!r}, upstream_secret={SECRET!r})
        open("saved", "wb").write(pickle.dumps(cache))""")
    with pytest.warns(sekali.CacheWarning, match="is gone"):
        cache = pickle.loads((project.root / "saved").read_bytes())
    assert not cache.status and not cache.delete("n", "k")


def test_a_value_that_only_the_upstream_refuses(host):
    with pytest.warns(sekali.CacheWarning, match="5 MiB.*upstream.*put"):
        assert not host("a").add("n", "k", bytes(5 << 20))
    assert host("a").put("n", "k", bytes(5 << 20))


def test_an_outage(server, host):
    cache = host("a")
    double = cache.memoize(lambda number: 2 * number)
    double(1)
    server.kill()
    server.wait()
    with pytest.warns(sekali.CacheWarning, match="upstream .*caches alone") as caught:
        assert [double(2), double(3), double(2)] == [4, 6, 4]
    assert len(caught) == 1 and caught[0].filename == __file__ and double.explain(3)
    for change in (
        lambda: cache.put("n", "k", 1), lambda: cache.delete("n", "k"),
        lambda: cache.remove("n", "k"), lambda: cache.invalidate("t"), lambda: cache.clear("n"),
        lambda: double.forget(1), double.clear, cache.clear,
    ) * 2:
        with pytest.warns(sekali.CacheWarning, match="took effect only on this host"):
            assert change() is False
    with pytest.warns(sekali.CacheWarning, match="failed: the upstream"):
        assert cache.increment("n", "count") is None
