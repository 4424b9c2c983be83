"""rediss://, against a server with certificates from a private authority."""

import shutil
import socket
import subprocess
import time

import pytest

from fleet import BYPASS, HIT, MISS, OK


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")

    def make(name, *options):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-keyout",
                        f"{name}.key", "-out", f"{name}.pem", *options],
                       cwd=directory, check=True, capture_output=True)
    make("authority")
    make("stranger")
    for name, alternative in ("named", "DNS:localhost"), ("numbered", "IP:127.0.0.1"):
        make(name, "-CA", "authority.pem", "-CAkey", "authority.key", "-addext",
             f"subjectAltName={alternative}")
    (directory / "system").mkdir()
    shutil.copy(directory / "authority.pem", directory / "system")
    subprocess.run(["openssl", "rehash", directory / "system"], check=True)
    return directory


@pytest.fixture
def serve(server, files):
    """Gives the variables for a host that reaches the server as `name`."""
    def start(certificate, name, authority="authority"):
        for setting, value in {"tls-cert-file": files / f"{certificate}.pem",
                               "tls-key-file": files / f"{certificate}.key",
                               "tls-auth-clients": "no"}.items():
            assert server("CONFIG", "SET", setting, value) == b"OK"
        return {"SEKALI_UPSTREAM": f"rediss://{name}:{server.listen('tls-port')}",
                "SEKALI_UPSTREAM_CA": str(files / f"{authority}.pem") if authority else ""}
    return start


@pytest.mark.parametrize("certificate, name", [("named", "localhost"), ("numbered", "127.0.0.1")])
def test_values_and_claims_cross_tls(host, serve, certificate, name):
    env = serve(certificate, name)
    a, b = host("a", **env), host("b", **env)
    assert a.begin() == MISS
    b.start_waiting()
    assert a.commit(value="x" * 64, times=3 << 14) == OK
    assert b.result() == HIT and b.value == "x" * (3 << 20) and b.finish() == ""


def test_the_systems_authorities_are_the_default(host, serve, files):
    env = serve("named", "localhost", authority=None)
    assert host("a", SSL_CERT_DIR=str(files / "system"), **env).put(value="shared") == OK


@pytest.mark.parametrize("certificate, name, authority, cause", [
    ("named", "127.0.0.1", "authority", "address mismatch"),
    ("numbered", "localhost", "authority", "name mismatch"),
    ("named", "localhost", "stranger", "issuer"),
    ("named", "localhost", None, "issuer")])
def test_a_server_that_is_not_trusted_is_told_nothing(host, serve, server, certificate, name,
                                                      authority, cause):
    a = host("a", **serve(certificate, name, authority))
    assert a.begin() == MISS and a.commit(value="alone") == OK
    log = a.finish()
    assert "not trusted" in log and cause in log and server("KEYS", "*") == []


def test_a_silent_handshake_ends_in_time_with_nothing_sent_in_clear(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        a = host("a", SEKALI_UPSTREAM=f"rediss://:hunter2@127.0.0.1:{listener.getsockname()[1]}",
                 SEKALI_UPSTREAM_TIMEOUT="")
        with listener.accept()[0] as connection:
            began = time.monotonic()
            sent = connection.makefile("rb").read()
            assert time.monotonic() - began < 1
    assert sent[:2] == b"\x16\x03" and b"hunter2" not in sent
    assert a.begin() == MISS and "in time" in a.finish()


@pytest.mark.parametrize("scheme, file, cause", [
    ("rediss", "absent.pem", "No such file"), ("rediss", "named.key", "no certificate"),
    ("redis", "authority.pem", "rediss://")])
def test_a_wrong_authority_setting_is_named(host, server, files, scheme, file, cause):
    a = host("a", SEKALI_UPSTREAM=f"{scheme}://127.0.0.1:{server.listen()}",
             SEKALI_UPSTREAM_CA=str(files / file))
    assert a.begin() == BYPASS
    log = a.finish()
    assert "SEKALI_UPSTREAM_CA: " in log and cause in log and server("KEYS", "*") == []


def test_the_command_uses_tls(sekali, settings, serve):
    env = serve("named", "localhost")
    first, second = (sekali("run", "--ttl", "1h", "--", "date", "+%N", env=settings(name, **env))
                     for name in "ab")
    assert first.stdout == second.stdout and first.stderr == second.stderr == b""


def test_a_command_that_was_copied_alone_says_what_it_lacks(sekali, settings, serve, server):
    if not shutil.which("sekali-dynamic", path=sekali.env["PATH"].split(":")[0]):
        pytest.skip("this build's command is not static")
    sekali.path = shutil.copy(sekali.path, sekali.cwd)
    by_name = {"SEKALI_UPSTREAM": f"redis://localhost:{server.listen()}"}
    for env in serve("named", "localhost"), by_name:
        done = sekali("run", "--", "echo", "hello", env=settings("a", **env))
        assert done.stdout == b"hello\n" and b"needs sekali-dynamic" in done.stderr
    assert server("KEYS", "*") == []
