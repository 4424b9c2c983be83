"""Bytes put from any of the four interfaces are read by the other three."""

import itertools
import os
import subprocess
from pathlib import Path

import pytest

PAYLOAD = bytes(range(256)) * 40
INTERFACES = ["c", "command", "python", "php"]
PHP = """
    $cache = new Sekali\\Cache(getenv('SEKALI_STORE'));
    $fields = ['writer' => $argv[2], 'total' => 1042];
    if ($argv[1] == 'get') echo $cache->get('shared', $fields);
    else $cache->put('shared', $fields, $argv[1] == 'put' ? stream_get_contents(STDIN) : [1]);
"""


def run(cache, *command, data=b""):
    env = {**os.environ, "SEKALI_STORE": cache.path}
    return subprocess.run(command, input=data, env=env, stdout=subprocess.PIPE, check=True).stdout


def transfer(cache, interface, verb, writer, data=b""):
    if interface == "python":
        fields = {"total": 1042, "writer": writer}
        return cache.put("shared", fields, data) if verb == "put" else cache.get("shared", fields)
    if interface == "c":
        return run(cache, os.environ["SEKALI_RAW_BYTES"], verb, writer, data=data)
    if interface == "command":
        fields = [f"writer={writer}", "total:=1042"]
        return run(cache, os.environ["SEKALI"], verb, "-n", "shared", *fields, data=data)
    if "SEKALI_PHP" not in os.environ:
        pytest.skip("the PHP extension is not built")
    php = [os.environ["SEKALI_PHP"], "-n", "-d", "extension=" + os.environ["SEKALI_PHP_EXTENSION"]]
    return run(cache, *php, "-r", PHP, verb, writer, data=data)


@pytest.mark.parametrize("writer, reader", itertools.permutations(INTERFACES, 2))
def test_bytes_cross_over(cache, writer, reader):
    transfer(cache, writer, "put", writer, PAYLOAD)
    assert transfer(cache, reader, "get", writer) == PAYLOAD


def test_every_type_of_field_agrees_with_c(cache):
    Path("font").write_text("glyphs")
    run(cache, os.environ["SEKALI_RAW_BYTES"], "every-type", "font", data=b"found")
    fields = {"str": "Jogjakarta é", "bytes": b"a\0b", "int": -2**63, "float": 1.5, "bool": True,
              "null": None, "file": Path("font"), "map": {"sizes": [1, "2"]}}
    assert cache.get("shared", fields) == b"found"


def test_a_value_in_phps_own_encoding_is_a_miss(cache):
    transfer(cache, "php", "put-array", "php")
    assert cache.stats()["entries"] == 1
    assert transfer(cache, "python", "get", "php") is None
    assert cache.fetch("shared", {"total": 1042, "writer": "php"}, lambda: 2) == 2
