"""The example shop, with its own nginx.conf, under nginx and php-fpm on unix sockets."""

import http.client
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import TIMEOUT_SECONDS, until

SHOP = Path(__file__).parents[2] / "contrib/examples/shop"
EDITS = 150
READERS = 6
MAX_READS = 5000  # for each reader


@pytest.fixture
def start_shop(php, start_fpm):
    def request(path, body=None, token="secret"):
        connection = http.client.HTTPConnection("shop")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(TIMEOUT_SECONDS)
            connection.sock.connect(str(address))
            connection.request("POST" if body else "GET", path, body, {
                "Authorization": f"Bearer {token}",
                "Content-Type": "application/x-www-form-urlencoded",
            })
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def listens():
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(address)) == 0

    def start(rate):
        fpm = start_fpm(4, extensions=["pdo", "pdo_sqlite"], ini={"auto_prepend_file": ""})
        server = (SHOP / "nginx.conf").read_text()
        for old, new in {"/run/shop.sock": address, "/srv/shop": SHOP, '""': "secret",
                         "MINUTE 600": f"MINUTE {rate}", "/var/lib/shop": here,
                         "/run/php/php-fpm.sock": fpm.socket}.items():
            server = server.replace(old, str(new))
        spools = "".join(f"{kind}_temp_path {here}/{kind};"
                         for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))
        (here / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {here}/nginx.pid; events {{}}"
            f"http {{ access_log off; {spools}\n{server} }}")
        php.spawn(["/usr/sbin/nginx", "-e", here / "nginx.log", "-c", here / "nginx.conf"], php.env)
        until(listens)
        return request

    here = php.directory
    address = here / "shop.socket"
    return start


def prices(answer):
    assert answer[0] == 200, answer
    found = re.findall(r'id="(\d)">\w+: (\d+)\.(\d\d)', answer[1])
    assert found, answer
    return {int(product): int(whole + cents) for product, whole, cents in found}


def test_no_old_price_is_seen_after_an_edit_has_returned(start_shop, sekali):
    request = start_shop(rate=10**9)
    least = prices(request("/"))  # edits only raise prices
    editing = True

    def read():
        for count in range(MAX_READS):
            if not editing:
                break
            known = dict(least)
            seen = prices(request(f"/?id={count % 4}" if count % 4 else "/"))
            assert all(cents >= known[product] for product, cents in seen.items()), (seen, known)

    with ThreadPoolExecutor(READERS) as pool:
        readers = [pool.submit(read) for _ in range(READERS)]
        try:
            for edit in range(EDITS):
                product, cents = edit % 3 + 1, 1000 + edit
                assert request("/", f"id={product}&cents={cents}") == (200, "Saved.\n")
                least[product] = cents
                assert prices(request("/")) == prices(request("/")) == least
        finally:
            editing = False
    for reader in readers:
        reader.result()
    assert min(sekali.stats(name)["hits"] for name in ("product", "catalogue")) >= EDITS / 2


def test_the_rate_is_limited_and_edits_need_the_token(start_shop):
    request = start_shop(rate=5)
    assert request("/", "id=1&cents=1", token="wrong")[0] == 403
    assert [request("/")[0] for _ in range(6)] == [200] * 4 + [429] * 2
