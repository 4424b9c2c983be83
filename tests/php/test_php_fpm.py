"""The extension under a real php-fpm, and the counter page."""

import os
import pwd
import signal
from pathlib import Path

import pytest

COUNTER_PAGE = Path(__file__).parents[2] / "contrib/examples/counter.php"
FETCH = "echo $cache->fetch('n', KEY, fn() => meet('computing'), wait: HOUR);"
HOLD_SHUTDOWN = "register_shutdown_function(fn() => meet('shutdown'));"


def test_32_cold_requests_draw_once(php, start_fpm):
    fpm = start_fpm(32)
    requests = [fpm.start(FETCH) for _ in range(32)]
    computing = php.expect("computing")
    php.await_waiters(31)
    computing.release("image")
    assert [request.output() for request in requests] == ["image"] * 32
    php("echo $cache->get('n', KEY);", prints="image")


def test_slow_callbacks_delay_no_other_key(php, start_fpm):
    fpm = start_fpm(9)
    php("$cache->put('hot', KEY, 'hit');")
    slow = [fpm.start(f"echo $cache->fetch('n', [{i}], fn() => meet('slow'));") for i in range(8)]
    arrivals = [php.expect("slow") for _ in slow]
    assert fpm("echo $cache->get('hot', KEY), (int) computes(KEY, wait: HOUR);") == "hit1"
    for arrival in arrivals:
        arrival.release("done")
    assert [request.output() for request in slow] == ["done"] * 8


@pytest.mark.parametrize(
    "failure, message",
    [
        ("throw new Exception('no ink');", "no ink"),
        ("exit('bye');", "bye"),
        ("trigger_error('fatal', E_USER_ERROR);", "fatal"),
        ("eval('function same() {}');", "Cannot redeclare"),
        ("str_repeat('x', 1 << 30);", "Allowed memory size"),
        ("set_time_limit(1); for (;;);", "Maximum execution time"),
        ("return new Fatal();", "asleep"),
        ("(new Fiber(fn() => str_repeat('x', 1 << 30)))->start();", "Allowed memory size"),
        ("Fiber::suspend(fn() => str_repeat('x', 1 << 30));", "Allowed memory size"),
        ("(new Fiber(fn() => trigger_error('in a Fiber', E_USER_ERROR)))->start();", "in a Fiber"),
        ("Fiber::suspend(function () { unset($GLOBALS['fiber']); echo 'dropped'; });", "dropped"),
    ],
)
def test_a_failed_callback_frees_its_key_before_shutdown(php, start_fpm, failure, message):
    fpm = start_fpm(3)
    run = "$fiber = new Fiber($fetch); $fiber->start()();" if "suspend" in failure else "$fetch();"
    owner = fpm.start(HOLD_SHUTDOWN + f"""
        class Fatal {{ function __sleep() {{ trigger_error('asleep', E_USER_ERROR); }} }}
        $inner = function () {{ meet('first'); {failure} }};
        $fetch = fn() => $cache->fetch('n', KEY, fn() => $cache->fetch('inner', KEY, $inner));
        {run}
    """)
    first = php.expect("first")
    waiters = [
        fpm.start("echo $cache->fetch('n', KEY, fn() => 'second ' . getmypid(), wait: HOUR);")
        for _ in range(2)
    ]
    php.await_waiters(2)
    first.release()
    shutdown = php.expect("shutdown")
    results = {waiter.output() for waiter in waiters}
    assert len(results) == 1 and results.pop().startswith("second")
    php("same('mine', $cache->fetch('inner', KEY, fn() => 'mine', wait: HOUR));")
    shutdown.release()
    assert message in owner.output()


def test_a_client_that_goes_away_frees_the_key(php, start_fpm):
    fpm = start_fpm(2)
    owner = fpm.start(HOLD_SHUTDOWN + """
        $cache->fetch('n', KEY, function () {
            for (meet('first');; flush()) {
                echo 'more';
            }
        });
    """)
    first = php.expect("first")
    owner.process.kill()
    first.release()
    php.expect("shutdown")
    assert fpm("echo (int) computes(KEY, wait: HOUR);") == "1"


def test_a_killed_worker_is_replaced_by_one_waiter(php, start_fpm):
    fpm = start_fpm(4)
    fpm.start(FETCH)
    owner = php.expect("computing")
    waiters = [fpm.start(FETCH) for _ in range(3)]
    php.await_waiters(3)
    os.kill(owner.pid, signal.SIGKILL)
    computing = php.expect("computing")
    php.await_waiters(2)
    computing.release("second")
    assert [waiter.output() for waiter in waiters] == ["second"] * 3


def test_max_execution_time_ends_a_wait(php, start_fpm):
    fpm = start_fpm(2)
    owner = fpm.start(FETCH)
    computing = php.expect("computing")
    waiter = fpm.start("set_time_limit(30); meet('waiter');" + FETCH)
    arrival = php.expect("waiter")
    arrival.release()
    php.await_waiters(1)
    # PHP's timer counts processor time, which a wait hardly uses, so this is its signal.
    os.kill(arrival.pid, signal.SIGPROF)
    assert "Maximum execution time" in waiter.output()
    php.await_waiters(0)
    assert fpm("echo getmypid(), ' ', (int) computes(['other']);") == f"{arrival.pid} 1"
    computing.release("value")
    assert owner.output() == "value"


@pytest.mark.parametrize(
    "value", ["str_repeat('x', 9 << 20)", "array_fill(0, 40_000, [9 => 1])", "new Fatal()"]
)
def test_a_fatal_error_during_a_hit_leaves_the_worker_sound(php, start_fpm, value):
    fpm = start_fpm(1, ini={"memory_limit": "8M"})
    fatal = "class Fatal { function __wakeup() { trigger_error('woken', E_USER_ERROR); } }"
    php(f"{fatal} same(true, $cache->put('n', KEY, {value}));")
    report = "echo getmypid(), ' ', error_reporting(), ' ', unserialize('O:1:\"B\":0:{}')::class;"
    before = fpm(report)
    message = "woken" if "Fatal" in value else "Allowed memory size"
    assert message in fpm(fatal + "computes(KEY);")
    assert fpm(report) == before
    assert fpm("$cache->delete('n', KEY); echo (int) computes(KEY), (int) computes(KEY);") == "10"


def test_a_fiber_left_suspended_frees_its_key_with_the_request(php, start_fpm):
    fpm = start_fpm(1)
    fpm("""
        $fiber = new Fiber(fn() => $cache->fetch('n', KEY, fn() => Fiber::suspend()));
        $fiber->start();
        exit();
    """)
    php("same(true, computes(KEY, wait: HOUR));")


def test_a_worker_keeps_its_handle_between_requests(php, start_fpm):
    fpm = start_fpm(1)

    def mappings_after_a_request():
        pid = fpm("computes(KEY); echo getmypid();")
        assert fpm("") == ""
        lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
        return [line for line in lines if str(php.store) in line]

    assert mappings_after_a_request() == mappings_after_a_request() != []
    assert str(php.store) not in Path(f"/proc/{fpm.master.pid}/maps").read_text()


def test_an_unusable_store_is_logged_once_and_the_page_stays_clean(php, start_fpm):
    php.store.mkdir()
    php.store.chmod(0o777)
    log = php.directory / "php.log"
    fpm = start_fpm(1, ini={"error_log": log})
    for image in ("one", "two", "three"):
        assert fpm(f"echo $cache->fetch('n', KEY, fn() => '{image}');") == image
    assert [str(php.store) in line for line in log.read_text().splitlines()] == [True]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_store_belongs_to_the_workers_and_not_to_a_root_master(php, start_fpm):
    nobody = pwd.getpwnam("nobody")
    os.chown(php.directory, nobody.pw_uid, nobody.pw_gid)
    fpm = start_fpm(2, user="nobody")
    assert fpm("echo (int) computes(KEY), (int) computes(KEY), $cache->status();") == "10"
    assert {path.stat().st_uid for path in php.store.iterdir()} == {nobody.pw_uid}


def test_the_counter_page(php, sekali, start_fpm):
    php.env["COUNTER_DIRECTORY"] = str(php.directory / "counter")
    fpm = start_fpm(2, extensions=["gd"], ini={"auto_prepend_file": ""})

    def visit(query):
        return fpm.request(COUNTER_PAGE, QUERY_STRING=query).body()

    first, second = visit(""), visit("design[]=x")
    assert first.startswith(b"\x89PNG") and second.startswith(b"\x89PNG") and first != second
    assert visit("repeat=1&mouse_x=3&mouse_y=4") == visit("repeat=1&mouse_x=5") == second
    assert visit("repeat=1&design=paper") != second
    counters = sekali.stats("counter")
    assert (counters["misses"], counters["hits"]) == (3, 2)
