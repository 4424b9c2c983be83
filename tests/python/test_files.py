"""Files named by arguments, fields and files=."""

import decimal
import mmap
import os
import types
from pathlib import Path

import numpy
import pytest
import sekali

CARRIERS = {
    "path": Path,
    "str": str,
    "numpy": numpy.str_,
    "home": lambda name: "~/" + name,
    "list": lambda name: [1, (name,)],
    "dict": lambda name: {"inputs": {Path(name)}},
    "records": lambda name: [{"id": "x"}] * 20 + [name, name],
    "key": lambda name: {name: 1},
    "attribute": lambda name: types.SimpleNamespace(source=name),
    "entry": lambda name: next(entry for entry in os.scandir() if entry.name == name),
}


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("name", ["orders.csv", "pesanan é\udcff.csv"], ids=["plain", "odd"])
def test_content_decides(is_new, carrier, name, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    path, carry = Path(name), CARRIERS[carrier]
    path.write_text("a")
    assert is_new(carry(name))
    path.write_text("a")
    assert not is_new(carry(name))
    before = path.stat()
    path.write_text("b")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert is_new(carry(name))


def test_rewrites_in_a_row_and_through_mmap(is_new):
    path = Path("data")
    for number in range(1000):
        path.write_text(f"{number:04}")
        assert is_new(path)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for letter in b"xy":
            mapped[0] = letter
            assert is_new(path)


@pytest.mark.parametrize("name", ["data", Path("data")])
def test_missing_is_not_empty(is_new, name):
    assert is_new(name) and not is_new(name)
    Path(name).touch()
    assert is_new(name)


def test_contents_do_not_run_together(is_new):
    paths = [Path("1"), Path("2")]
    for contents in ("ab", "c"), ("a", "bc"), ("bc", "a"):
        for path, content in zip(paths, contents):
            path.write_text(content)
        assert is_new(paths)


def test_directories_and_symlinks(is_new):
    tree, target = Path("tree"), Path("target")
    tree.mkdir()
    target.touch()
    for change in (
        (tree / "a").touch,
        lambda: (tree / "a").rename(tree / "b"),
        (tree / "b").unlink,
        lambda: (tree / "link").symlink_to("../target"),
        lambda: target.write_text("edited"),
    ):
        change()
        assert is_new(tree) and not is_new(tree)


def test_a_fifo_or_loop_is_computed_and_not_stored(cache, is_new):
    os.mkfifo("fifo")
    os.symlink("loop", "loop")
    with pytest.warns(sekali.CacheWarning, match="fifo"):
        assert all(is_new(Path(name)) for name in ("fifo", "loop") * 2)
    assert cache.stats()["bypassed"] == 4


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("name", ["data", Path("data")])
def test_an_argument_that_names_an_output(cache, name, exists):
    if exists:
        Path(name).write_text("a")
    write = cache.memoize()(lambda path: Path(path).write_text("b"))
    assert write(name) == 1 and write.explain(name)
    for spoil in Path(name).unlink, lambda: Path(name).write_text("a"):
        spoil()
        assert write(name) == 1 and Path(name).read_text() == "b"


def test_a_call_that_writes_its_argument_keeps_the_settings_that_it_began_with(cache):
    @cache.memoize()
    def write(path):
        Path(path).write_text(str(decimal.Decimal(1) / 3))
        decimal.getcontext().prec = 3

    with decimal.localcontext():
        write("out")
        assert not write.explain("out")


def test_verifying_finds_an_output_that_differs(cache):
    write = cache.memoize(verify=1)(lambda path: Path(path).write_bytes(os.urandom(8)))
    assert write("out") == write("out") == 8
    assert cache.stats()["verify_mismatches"] == 1


def test_a_string_that_names_the_directory_to_write_in(cache):
    Path("out").mkdir()
    write = cache.memoize()(lambda folder: Path(folder, "a").write_text("b"))
    assert write("out") == 1 and write.explain("out")
    assert cache.stats()["unstored_input_changed"] == 0


@pytest.mark.parametrize("name", ["data", Path("data")])
def test_an_input_edited_during_the_call_stores_nothing(cache, name):
    Path(name).write_text("a")
    edit = cache.memoize()(lambda path: Path(path).write_text(Path(path).read_text() + "b"))
    with pytest.warns(sekali.CacheWarning, match="edits data in place"):
        assert edit(name) == 2
    assert cache.stats()["entries"] == 0


def test_a_default_that_names_a_file(cache):
    read = cache.memoize()(lambda path="data": Path(path).read_text())
    for content in "ab":
        Path("data").write_text(content)
        assert read() == content


@pytest.mark.parametrize("files", ["in[1].csv", [Path("in[1].csv")], "*.csv", "**/*.csv"])
def test_declared_files_count_for_callers_too(cache, files):
    inner = cache.memoize(files=files)(lambda: Path("in[1].csv").read_text())
    outer = cache.memoize()(lambda: inner())
    apply = cache.memoize()(lambda function: function())
    for content in "aba":
        Path("in[1].csv").write_text(content)
        assert [inner(), outer(), apply(inner)] == [content] * 3
    assert cache.stats()["entries"] == 6


@pytest.mark.parametrize("carrier", ["path", "dict"])
def test_paths_in_fields(cache, carrier):
    fields = {"font": CARRIERS[carrier]("data"), "more": [{"a": Path("data")}, Path("other")]}
    for content in "aba":
        Path("data").write_text(content)
        assert cache.fetch("n", fields, Path("data").read_text) == content
    assert cache.stats()["hits"] == 1


def test_explain_names_the_parameter(cache):
    @cache.memoize()
    def total(orders, year, city):
        return 1

    Path("data").write_text("a")
    total("data", 2020, "Solo")
    assert "year" in total.explain("data", 2021, "Solo").reason
    Path("data").write_text("b")
    assert str(total.explain("data", 2020, "Solo")) == "MISS: orders (file) changed"
    assert cache.stats()["lookups"] == 1


def test_the_advice_for_a_log_makes_the_function_hit(cache, tmp_path):
    log = str(tmp_path / "own.log")

    def job():
        with open(log, "a") as file:
            file.write("ran\n")

    with pytest.warns(sekali.CacheWarning, match="own.log.*ignore_files="):
        cache.memoize(ignore="log")(job)()
    advised = cache.memoize(ignore="log", ignore_files="*.log")(job)
    advised()
    assert advised.explain()
