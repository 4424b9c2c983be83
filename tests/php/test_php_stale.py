"""Stale values: refreshed after the response under php-fpm, and served when a refresh throws."""

import socket
import struct

import pytest
from conftest import until

STALE = "$cache->put('n', KEY, 'old', ttl: '1ms', stale: HOUR, tags: 't'); usleep(20_000);"


def response(fpm, code):
    """What a web server has when php-fpm ends the request. cgi-fcgi would wait for the worker."""
    def record(kind, content):
        return struct.pack(">BBHHH", 1, kind, 1, len(content), 0) + content

    pairs = {b"REQUEST_METHOD": b"GET", b"SCRIPT_FILENAME": bytes(fpm.php.script(code))}
    params = b"".join(bytes([len(k), len(v)]) + k + v for k, v in pairs.items())
    with socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(60)
        peer.connect(str(fpm.socket))
        peer.sendall(record(1, b"\0\1" + bytes(6)) + record(4, params) + record(4, b"")
                     + record(5, b""))
        stream, out, kind = peer.makefile("rb"), b"", 0
        while kind != 3:
            _, kind, _, size, padding, _ = struct.unpack(">BBHHBB", stream.read(8))
            content = stream.read(size + padding)[:size]
            out += content if kind == 6 else b""
    return out.partition(b"\r\n\r\n")[2].decode()


def test_the_whole_response_goes_before_one_refresh(php, start_fpm):
    fpm = start_fpm(2)
    php(STALE)
    page = """
        echo $cache->fetch('n', KEY, fn() => meet('refreshing') . getcwd(), stale: HOUR);
        register_shutdown_function(fn() => print(' footer'));
    """
    assert response(fpm, page) == "old footer"
    refreshing = php.expect("refreshing")
    assert fpm(page) == "old footer"
    refreshing.release("new:")
    until(lambda: fpm("echo $cache->get('n', KEY);") == f"new:{php.directory}")


def test_an_edit_before_the_deferred_refresh_keeps_its_result_out(php, start_fpm):
    fpm = start_fpm(1)
    php(STALE)
    assert fpm("""
        echo $cache->fetch('n', KEY, fn() => 'read before the edit', stale: HOUR, tags: 't');
        $cache->invalidate('t');
    """) == "old"
    assert fpm("echo (int) computes(KEY, stale: HOUR);") == "1"


@pytest.mark.parametrize("call", [
    "$cache->fetch('n', KEY, fn() => $new, stale: HOUR, defer: false)",
    "$cache->fetch('n', KEY, function () use (&$new) { return $new; }, stale: HOUR)",
    "$cache->fetch('outer', KEY, fn() => $cache->fetch('n', KEY, fn() => $new, stale: HOUR))",
])
def test_what_cannot_wait_is_refreshed_at_once(php, start_fpm, call):
    php(STALE)
    assert start_fpm(1)(f"$new = 'new'; echo {call};") == "new"


def test_a_refresh_that_throws_gives_the_stale_value_and_a_log_line(php, start_fpm):
    fetch = "$cache->fetch('n', KEY, fn() => throw new Exception('no ink'), stale: HOUR)"
    php(f"{STALE} echo {fetch};", prints="old")
    assert "no ink" in php.log
    log = php.directory / "php.log"
    assert start_fpm(1, ini={"error_log": log})(f"echo {fetch};") == "old"
    until(lambda: log.exists() and "no ink" in log.read_text())
    php(f"$cache->invalidate('t'); throws('Exception', 'no ink', fn() => {fetch});")
