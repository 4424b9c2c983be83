"""The library gives the digests that the documented encoding does, on pinned and random keys."""

import ctypes
import glob
import os
import random
import re
import struct
from pathlib import Path

import pytest
import reference
from reference import File, Glob, Object

HERE = Path(__file__).resolve().parent
library = ctypes.CDLL(os.environ["SEKALI_LIBRARY"])
library.sekali_key_new.restype = ctypes.c_void_p

ARGUMENTS = {
    type(None): ("null", lambda value: []),
    bool: ("bool", lambda value: [value]),
    int: ("int", lambda value: [ctypes.c_int64(value)]),
    float: ("float", lambda value: [ctypes.c_double(value)]),
    str: ("strn", lambda value: [value.encode(), ctypes.c_size_t(len(value.encode()))]),
    bytes: ("bytes", lambda value: [value, ctypes.c_size_t(len(value))]),
    list: ("list", lambda value: []),
    dict: ("map", lambda value: []),
    Object: ("object", lambda value: [value.type.encode()]),
    File: ("file", lambda value: [os.fsencode(value.path)]),
    Glob: ("glob", lambda value: [os.fsencode(value.pattern)]),
}
MEMBERS = {
    list: lambda value: value,
    dict: lambda value: [half for pair in value.items() for half in pair],
    Object: lambda value: value.items,
}


def add(key, name, value):
    call, arguments = ARGUMENTS[type(value)]
    getattr(library, "sekali_key_" + call)(key, name, *arguments(value))
    if type(value) in MEMBERS:
        for member in MEMBERS[type(value)](value):
            add(key, None, member)
        library.sekali_key_end(key)


def digest(namespace, fields):
    key = ctypes.c_void_p(library.sekali_key_new(namespace.encode()))
    for name, value in fields.items():
        add(key, name.encode(), value)
    out = ctypes.create_string_buffer(32)
    result = library.sekali_key_digest(key, out)
    library.sekali_key_free(key)
    assert result == 0
    return out.raw.hex()


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_vectors_in_the_manual_and_the_c_program_follow_the_encoding():
    os.makedirs("tree/empty")
    Path("tree/a.txt").write_text("hello\n")
    os.symlink("a.txt", "tree/link")
    vectors = [
        ("", {}),
        ("counter", {"total": 1042, "design": "retro"}),
        ("t", {"a": None, "b": True, "c": -1, "d": 1.5, "e": b"\0\xff"}),
        ("t", {"v": [1, {"k": "é"}, Object("P", [2])]}),
        ("t", {"v": bytes(3000000)}),
        ("t", {"v": File("missing")}),
        ("t", {"v": File("tree/a.txt")}),
        ("t", {"v": File("tree")}),
        ("t", {"v": Glob("tree/*.txt", ["tree/a.txt"])}),
    ]
    expected = [reference.digest(*vector) for vector in vectors]
    assert [digest(*vector) for vector in vectors] == expected
    for pinned in (HERE / "vectors.c", HERE / "../../docs/keys.md"):
        assert re.findall(r"\b[0-9a-f]{64}\b", pinned.read_text("utf-8")) == expected


def random_text(rng):
    size = rng.choice([0, 1, 1, 2, 3, 8, rng.randrange(120, 135), rng.randrange(250, 260)])
    return "".join(rng.choices("ab:\x01é", k=size))


def random_value(rng, depth=0):
    def members():
        return [random_value(rng, depth + 1) for _ in range(rng.choice([0, 1, 2, 5]))]

    makers = [
        lambda: rng.choice([None, True, False, 0.0, -0.0, -2**63, 2**63 - 1]),
        lambda: rng.randrange(-2**63, 2**63) >> rng.randrange(64),
        lambda: struct.unpack("d", rng.randbytes(8))[0],
        lambda: random_text(rng),
        lambda: rng.randbytes(rng.choice([0, 1, 252, 253, 254, 255, 256])),
        members,
        lambda: {random_text(rng): member for member in members()},
        lambda: Object(random_text(rng), members()),
    ]
    return rng.choice(makers if depth < 3 else makers[:5])()


def test_random_keys_in_random_order():
    rng = random.Random(1)
    for _ in range(400):
        count = rng.choice([0, 1, 2, 3, 5, 17, 18, 60])
        key = random_text(rng), {random_text(rng): random_value(rng) for _ in range(count)}
        assert digest(*key) == reference.digest(*key), key


def test_every_message_length_around_the_hash_blocks():
    for size in range(600):
        assert digest("n" * size, {}) == reference.digest("n" * size, {})
        fields = {"b" * size: 1, "a": 2}
        assert digest("", fields) == reference.digest("", fields)


@pytest.mark.parametrize("boundary", [64 << 10, 256 << 10, 2 << 20])
def test_content_around_each_boundary_on_one_core_and_all(boundary):
    cores = os.sched_getaffinity(0)
    for size in (boundary - 1, boundary, boundary + 1):
        data = random.Random(size).randbytes(size)
        Path("file").write_bytes(data)
        key = "t", {"bytes": data, "file": File("file")}
        assert digest(*key) == reference.digest(*key)
        os.sched_setaffinity(0, [min(cores)])
        on_one = digest(*key)
        os.sched_setaffinity(0, cores)
        assert on_one == reference.digest(*key)


def test_content_longer_than_a_batch_of_chunks():
    with open("file", "wb") as file:
        file.seek(129 << 20)
        file.write(b"end")
    assert digest("t", {"v": File("file")}) == reference.digest("t", {"v": File("file")})


@pytest.mark.parametrize("path", ["/proc/version", "/sys/devices/system/cpu/online", "/dev/null"])
def test_files_whose_size_says_nothing(path):
    assert digest("t", {"v": File(path)}) == reference.digest("t", {"v": File(path)})


def make_tree(rng, root, depth=0):
    os.mkdir(root)
    for name in rng.sample(["a", "b", "a.c", "b.c", "a-b", ".h", "é.c", "\udcff", "x y"], 5):
        path, kind = os.path.join(root, name), rng.randrange(8)
        if kind < 3 and depth < 3:
            make_tree(rng, path, depth + 1)
        elif kind == 3:
            os.symlink(rng.choice(["nowhere", "/dev/null", __file__]), path)
        else:
            Path(path).write_bytes(rng.randbytes(rng.choice([0, 10, 70000])))
            os.chmod(path, rng.choice([0o644, 0o755]))


def test_random_trees_and_patterns_against_pythons_glob():
    rng = random.Random(2)
    matched = 0
    for number in range(12):
        root = f"tree{number}"
        make_tree(rng, root)
        assert digest("t", {"v": File(root)}) == reference.digest("t", {"v": File(root)})
        for _ in range(30):
            parts = rng.choices(["*", "**", "**", "a*", "?", "[ab]", ".*"], k=rng.randrange(3))
            pattern = "/".join([root, *parts, rng.choice(["*", "*.c", "?.c", "[!a]*"])])
            found = set(glob.glob(pattern, recursive=True))
            tops = [path for path in found if found.isdisjoint(map(str, Path(path).parents))]
            fields = {"v": Glob(pattern, tops)}
            assert digest("t", fields) == reference.digest("t", fields), pattern
            matched += bool(tops)
    assert matched > 100
