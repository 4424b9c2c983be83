"""Source files that change between two runs of a program."""

import os

import pytest

JOB = """
    import shop.tax
    from shop import rates

    def fee():
        return 100

    @cache.memoize()
    def total(amount):
        from shop.lazy import bonus
        print("computed")
        return amount + fee() + shop.tax.vat() + rates.BASE + bonus() + 0

    print(total(1))
"""


@pytest.fixture
def job(project):
    project.script(JOB)
    project.write("shop/__init__.py", "")
    project.write("shop/rates.py", "BASE = 1000\nUNUSED = 1\nVAT = 10000\n")
    project.write("shop/tax.py", "def vat():\n    from . import rates\n    return rates.VAT\n")
    project.write("shop/lazy.py", "def bonus():\n    return 100000\n")
    assert project.run() == ["computed", "111101"]
    return project


def test_each_edit_is_a_miss(job):
    for name, old, new, expected in (
        ("main.py", "+ 0", "+ 1", "111102"),
        ("main.py", "100", "200", "111202"),
        ("shop/rates.py", "BASE = 1", "BASE = 2", "112202"),
        ("shop/rates.py", "VAT = 1", "VAT = 2", "122202"),
        ("shop/lazy.py", "100000", "200000", "222202"),
    ):
        job.edit(name, old, new)
        assert job.run() == ["computed", expected]


def test_comments_and_blank_lines_are_a_hit(job):
    job.edit("main.py", '    print("computed")', '\n    # why\n\n    print("computed")  # how')
    job.edit("main.py", "def fee", "\n\n# the fee\ndef fee")
    job.edit("shop/lazy.py", "def", "# moved down\n\ndef")
    assert job.run() == ["111101"]


def test_two_scripts_that_each_define_load(project):
    for name in "a", "b":
        project.write(f"{name}/data", name)
        project.script("""
            @cache.memoize()
            def load():
                return open(os.path.join(sys.path[0], "data")).read()
            print(load())
        """, f"{name}/jo\udcffb.py")
    assert project.run("a/jo\udcffb.py") + project.run("b/jo\udcffb.py") == ["a", "b"]


@pytest.mark.parametrize("at_top", [True, False])
def test_an_upgraded_library_is_a_miss(project, at_top):
    site = project.root / "venv/site-packages"
    env = {"PYTHONPATH": f"{site}:{os.environ['PYTHONPATH']}"}
    project.script(f"""
        {"import tool" if at_top else ""}
        @cache.memoize()
        def f():
            {"" if at_top else "import tool"}
            print("computed")
            return tool.answer()
        print(f(), "tool" in sys.modules)
    """)
    project.write(site / "tool/__init__.py", "from .core import answer")
    project.write(site / "tool/core.py", "def answer(): return 1")
    (site / "tool-1.0.dist-info").mkdir()
    assert project.run(**env) == ["computed", "1", "True"]
    assert project.run(**env) == ["1", str(at_top)]
    project.edit(site / "tool/core.py", "1", "2")
    (site / "tool-1.0.dist-info").rename(site / "tool-1.1.dist-info")
    assert project.run(**env) == ["computed", "2", "True"]


def test_an_installed_project_is_still_followed(project):
    project.script("""
        from .rates import base
        @cache.memoize()
        def total(): return base()
    """, "site-packages/shop/job.py")
    project.write("site-packages/shop/__init__.py", "")
    program = "import sys; sys.path += ['site-packages']; import shop.job; print(shop.job.total())"
    for rate in "12":
        project.write("site-packages/shop/rates.py", f"def base(): return {rate}")
        assert project.run("-c", program) == [rate]


def test_a_package_that_grows_as_it_is_imported(project):
    project.write("shop/__init__.py", "def run():\n    from . import part\n    return part.N")
    project.write("shop/part.py", "N = 1")
    project.script("""
        @cache.memoize()
        def f():
            import shop
            return print("computed") or shop.run()
        print(f())
    """)
    assert project.run() + project.run() == ["computed", "1", "1"]


def test_a_missing_optional_module_that_appears(project):
    project.script("""
        @cache.memoize()
        def f():
            try:
                from extra import N
            except ImportError:
                return 0
            return N
        print(f())
    """)
    assert project.run() == ["0"]
    project.write("extra.py", "N = 1")
    assert project.run() == ["1"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_shares_the_parents_entries(project, method):
    project.script(f"""
        import dataclasses, multiprocessing

        @dataclasses.dataclass
        class Point:
            x: int

            @cache.memoize()
            def moved(self, step):
                os.write(1, b"moved\\n")
                return Point(self.x + step)

        @cache.memoize()
        def square(point):
            os.write(1, b"squared\\n")
            return point.x ** 2

        if __name__ == "__main__":
            square(Point(2))
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                assert pool.map(square, [Point(2), Point(3)] * 4, 1) == [4, 9] * 4
                assert pool.map(Point(1).moved, [1] * 4, 1) == [Point(2)] * 4
                assert pool.apply(cache.put, ("n", {{}}, 7))
            print(square(Point(3)), Point(1).moved(1).x, cache.get("n", {{}}))
    """)
    assert project.run() == ["squared", "squared", "moved", "9", "2", "7"]


@pytest.mark.parametrize("name", ['"cfg.txt"', 'os.path.abspath("cfg.txt")', "resolved()"])
def test_a_second_checkout(project, name):
    outputs = []
    for checkout, setting in ("a", "1"), ("b", "1"), ("c", "2"):
        project.write(f"{checkout}/cfg.txt", setting)
        project.script(f"""
            os.chdir(sys.path[0])
            from os.path import abspath as resolved_by_a_library
            resolved = lambda: resolved_by_a_library("cfg.txt")
            print(cache.memoize(lambda: print("computed") or open({name}).read())())
        """, f"{checkout}/job.py")
        outputs.append(project.run(f"{checkout}/job.py"))
    assert [output[-1] for output in outputs] == ["1", "1", "2"]
    assert name != '"cfg.txt"' or outputs[1] == ["1"]


def test_a_module_that_is_imported_by_name(project):
    project.script("""
        import importlib
        load = cache.memoize(lambda name, factor: importlib.import_module(name).N * factor)
        print(load("plugin", 1), load("plugin", 10))
    """)
    for number in "12":
        project.write("plugin.py", f"N = {number}")
        assert project.run("-Wignore::RuntimeWarning", "main.py") == [number, number + "0"]


def test_two_projects_import_their_own_plugins(project):
    for name in "ab":
        project.write(f"{name}/plugin.py", f"NAME = {name!r}")
        project.script("""
            from importlib import import_module
            print(cache.memoize(lambda name: import_module(name).NAME)("plugin"))
        """, f"{name}/job.py")
        assert project.run(f"{name}/job.py") == [name]


def test_a_deep_argument_on_a_small_stack(project):
    project.script("""
        import threading, warnings
        warnings.simplefilter("ignore")
        deep = []
        for _ in range(500):
            deep = [deep]
        threading.stack_size(128 << 10)
        threading.Thread(target=lambda: print(cache.memoize(lambda x: len(x))(deep))).start()
    """)
    assert project.run() == ["1"]


def test_verify_does_not_mind_the_order_of_a_set(project, cache):
    project.script("cache.memoize(verify=1)(lambda: set('abcdefgh'))()")
    for seed in "123":
        project.run(PYTHONHASHSEED=seed)
    assert (cache.stats()["verified"], cache.stats()["verify_mismatches"]) == (2, 0)


def test_a_truncated_store_after_faulthandler_is_disabled(project):
    project.write("main.py", """
        import faulthandler, pathlib, os, sekali, warnings
        warnings.simplefilter("ignore")
        faulthandler.enable()
        cache = sekali.Cache()
        faulthandler.disable()
        cache.put("n", {}, 1)
        for path in pathlib.Path(cache.path).rglob("*"):
            if path.is_file():
                os.truncate(path, 0)
        print(cache.fetch("n", {}, lambda: 2))
    """)
    assert project.run() == ["2"]
