import pytest

from fleet import SECRET, Host, Proxy, Server


@pytest.fixture
def server(store):
    started = Server(store.parent)
    yield started
    started.kill()


@pytest.fixture
def proxy(server, store):
    started = Proxy(server, store.parent / "proxy")
    yield started
    started.close()


@pytest.fixture
def settings(server, store):
    """The environment of a host. The timeout is one that no load on the machine reaches."""
    def of(name, **changes):
        return {"SEKALI_STORE": str(store.parent / name), "SEKALI_UPSTREAM": server.address,
                "SEKALI_UPSTREAM_SECRET": SECRET, "SEKALI_UPSTREAM_TIMEOUT": "30s", **changes}
    return of


@pytest.fixture
def host(sekali, settings):
    started = []

    def start(name, **changes):
        started.append(Host(sekali, settings(name, **changes)))
        return started[-1]
    yield start
    for each in started:
        each.process.kill()
        log = each.process.communicate()[1]
        assert b"Sanitizer" not in log and b"runtime error" not in log, log


@pytest.fixture
def hosts(host):
    return host("a"), host("b"), host("c")
