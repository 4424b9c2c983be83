"""The encoding of docs/keys.md, written from that page and sharing nothing with the library."""

import hashlib
import os
import stat
import struct
from collections import namedtuple

CHUNK_BYTES = 256 * 1024

Object = namedtuple("Object", "type items")
File = namedtuple("File", "path")
Glob = namedtuple("Glob", "pattern matches")


def sha256(data):
    return hashlib.sha256(data).digest()


def content(data):
    starts = range(0, len(data), CHUNK_BYTES)
    return sha256(b"".join(sha256(data[start:start + CHUNK_BYTES]) for start in starts))


def varint(number):
    if number < 128:
        return bytes([number])
    return bytes([number % 128 + 128]) + varint(number // 128)


def sized(text):
    data = os.fsencode(text)
    return varint(len(data)) + data


def entry(path, name, is_root):
    link = b"l" + sized(os.readlink(path)) if os.path.islink(path) and not is_root else b""
    if not os.path.exists(path):
        return link + b"m" + sized(name) if link else b""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        return link + (b"d" if stat.S_ISDIR(mode) else b"n") + sized(name)
    with open(path, "rb") as file:
        return link + (b"x" if mode & stat.S_IXUSR else b"f") + sized(name) + content(file.read())


def with_trees(paths):
    found = list(paths)
    for path in found:
        if os.path.isdir(path):
            found += [os.path.join(path, name) for name in os.listdir(path)]
    return sorted(found, key=lambda path: (path.count("/"), os.fsencode(path).split(b"/")))


def listing(value):
    if isinstance(value, Glob):
        return b"".join(entry(path, path, False) for path in with_trees(value.matches))
    root = value.path
    return b"".join(entry(path, path[len(root) + 1:], path == root) for path in with_trees([root]))


def items(values):
    return b"".join(item(value) for value in values)


PAYLOADS = {
    type(None): ("n", lambda value: b""),
    bool: ("b", lambda value: bytes([value])),
    int: ("i", lambda value: varint(2 * value if value >= 0 else -2 * value - 1)),
    float: ("f", lambda value: struct.pack(">d", value)),
    str: ("s", str.encode),
    bytes: ("y", bytes),
    list: ("l", items),
    dict: ("m", lambda value: b"".join(items(pair) for pair in value.items())),
    Object: ("o", lambda value: items([value.type, *value.items])),
    File: ("F", lambda value: sha256(listing(value))),
    Glob: ("G", lambda value: sha256(listing(value))),
}


def item(value):
    letter, encode = PAYLOADS[type(value)]
    payload = encode(value)
    if len(payload) > 255:
        return bytes([ord(letter) + 128, 32]) + content(payload)
    return bytes([ord(letter), len(payload)]) + payload


def message(namespace, fields):
    names = sorted(fields, key=os.fsencode)
    return sized(namespace) + b"".join(sized(name) + item(fields[name]) for name in names)


def digest(namespace, fields):
    return sha256(message(namespace, fields)).hex()
