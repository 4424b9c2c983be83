"""Many threads at once on everything that calls share. It matters most where there is no GIL."""

import sysconfig

import pytest


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_the_gil_stays_off(project):
    assert project.run("-c", "import sekali, sys; print(sys._is_gil_enabled())") == ["False"]


def test_calls_while_their_variables_and_arguments_change(project):
    project.script("""
        import threading, time, warnings
        from concurrent.futures import ThreadPoolExecutor
        warnings.simplefilter("ignore")
        sys.setswitchinterval(1e-4)
        items, table, members, label = [], {}, set(), "0"
        open("rate", "w").write("3")
        end = time.monotonic() + float(os.environ.get("SEKALI_TEST_SECONDS", 1))

        def make():
            held = []
            def change(number):
                nonlocal held
                global label
                held, label = [number] * 3, str(number)
                items[:] = [[str(number)] for _ in range(number % 40)]
                table.clear(), members.clear()
                table.update({str(item): [item] for item in range(number % 40)})
                members.update(table)
                unstable.__wrapped__.__defaults__ = ([number],)
            @cache.memoize
            def unstable(number, argument, default=()):
                return number, (items, table, members, label, held) and None
            return change, unstable

        change, unstable = make()
        rate = cache.memoize(lambda number: number * int(open("rate").read()))
        text = cache.memoize(lambda number: str(number) * 50)

        @cache.memoize
        def nested(number):
            with ThreadPoolExecutor(2) as pool:
                return sum(pool.map(rate, [number, number % 7]))

        def work(role):
            number = role
            while time.monotonic() < end:
                number += 1
                if role < 2:
                    change(number)
                elif role < 4:
                    assert unstable(number % 5, [items, table, members]) == (number % 5, None)
                    cache.get("n", table), cache.get("n", {"a": items, "b": table})
                elif role < 6:
                    assert nested(number) == 3 * (number + number % 7)
                    assert cache.fetch("n", str(number), lambda: rate(number)) == 3 * number
                else:
                    assert text(number % 9) == str(number % 9) * 50
            return number > role

        with ThreadPoolExecutor(8) as workers:
            print(any(list(workers.map(work, range(8)))))
    """)
    assert project.run() == ["True"]
