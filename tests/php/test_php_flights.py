"""Single flight among command-line scripts, nested calls, Fibers and forks."""

import os
import signal
import time

import pytest

OWNER = "echo $cache->fetch('n', KEY, fn() => meet('computing'), wait: HOUR);"


def test_recursion_and_a_key_nested_in_itself(php):
    php("""
        $calls = 0;
        $fib = function (int $n) use (&$fib, &$calls, $cache) {
            return $cache->fetch('fib', ['n' => $n], function () use ($n, $fib, &$calls) {
                $calls++;
                return $n < 2 ? $n : $fib($n - 1) + $fib($n - 2);
            }, wait: HOUR);
        };
        same([2880067194370816120, 91], [$fib(90), $calls]);
        $inner = fn() => $cache->fetch('n', KEY, fn() => 'inner', wait: HOUR);
        same('inner outer', $cache->fetch('n', KEY, fn() => $inner() . ' outer'));
    """)


def test_a_put_or_delete_during_the_callback_wins(php):
    php("""
        same(true, $cache->fetch('put', KEY, fn() => $cache->put('put', KEY, 'newer')));
        same(true, $cache->fetch('deleted', KEY, fn() => $cache->delete('deleted', KEY)));
        same(['newer', null], [$cache->get('put', KEY), $cache->get('deleted', KEY)]);
    """)


def test_a_waiter_computes_at_its_deadline(php):
    owner = php.start(OWNER)
    computing = php.expect("computing")
    php("same([true, true], [computes(KEY, wait: 0, ttl: 0), computes(KEY, wait: '50ms')]);")
    computing.release("slow")
    assert owner.output() == "slow"


def test_a_waiter_gets_a_result_that_expires_at_once(php):
    script = "echo $cache->fetch('n', KEY, fn() => meet('computing'), ttl: '1ms', wait: HOUR);"
    php.start(script)
    computing = php.expect("computing")
    waiter = php.start(script)
    php.await_waiters(1)
    computing.release("brief")
    assert waiter.output() == "brief"


def test_a_stale_value_is_served_while_one_caller_refreshes(php):
    php("$cache->put('n', KEY, 'old', ttl: '1ms', stale: HOUR); usleep(20_000);")
    script = "echo $cache->fetch('n', KEY, fn() => meet('refreshing'), stale: HOUR);"
    refresher = php.start(script)
    refreshing = php.expect("refreshing")
    php(script, prints="old")
    refreshing.release("new")
    assert refresher.output() == "new"
    php(script, prints="new")


def test_a_value_that_no_longer_unserializes_is_replaced_once(php):
    php("class Gone {} $cache->put('n', KEY, new Gone());")
    scripts = [php.start(OWNER) for _ in range(3)]
    computing = php.expect("computing")
    php.await_waiters(2)
    computing.release("new")
    assert [script.output() for script in scripts] == ["new"] * 3


def test_waiters_go_ahead_together_when_the_result_cannot_be_serialized(php):
    php.start("$cache->fetch('n', KEY, fn() => [meet('first'), STDERR]);")
    first = php.expect("first")
    waiters = [php.start(OWNER) for _ in range(3)]
    php.await_waiters(3)
    first.release()
    for arrival in [php.expect("computing") for _ in waiters]:
        arrival.release("own")
    assert [waiter.output() for waiter in waiters] == ["own"] * 3


@pytest.mark.parametrize("ending, prints", [("", "value"), ("exit('bye');", "bye")])
def test_signal_handlers_run_during_a_wait(php, ending, prints):
    php.start(OWNER)
    computing = php.expect("computing")
    waiter = php.start(f"""
        pcntl_async_signals(true);
        pcntl_signal(SIGUSR1, function () {{ computes(['other']); meet('handler'); {ending} }});
    """ + OWNER)
    php.await_waiters(1)
    waiter.process.send_signal(signal.SIGUSR1)
    php.expect("handler").release()
    php.await_waiters(0 if ending else 1)
    computing.release("value")
    assert waiter.output() == prints


def test_fibers_interleave_and_never_wait_for_each_other(php):
    php("""
        $fibers = [];
        foreach (['a', 'b', 'c', 'a'] as $id) {
            $fibers[] = $fiber = new Fiber(
                fn() => $cache->fetch('n', [$id], fn() => Fiber::suspend(), wait: HOUR));
            $fiber->start();
        }
        foreach ([1 => 'B', 0 => 'A', 3 => 'A', 2 => 'C'] as $i => $value) {
            $fibers[$i]->resume($value);
            same($value, $fibers[$i]->getReturn());
        }
        same(['A', 'B', 'C'], array_map(fn($id) => $cache->get('n', [$id]), ['a', 'b', 'c']));
    """)


@pytest.mark.parametrize("ending", ["", "exit();"])
def test_a_child_forked_in_the_callback_does_not_end_the_flight(php, ending):
    owner = php.start(f"""
        $value = $cache->fetch('n', KEY, function () {{
            if (pcntl_fork() === 0) {{
                same(true, computes(['child']));
                {ending}
                return 'child';
            }}
            pcntl_wait($status);
            same([0, false], [$status, computes(['child'])]);
            return meet('parent');
        }});
    """)
    parent = php.expect("parent")
    waiter = php.start(OWNER)
    php.await_waiters(1)
    parent.release("parent")
    assert (owner.output(), waiter.output()) == ("", "parent")


def test_a_killed_owner_is_replaced_though_its_child_lives(php):
    php.start("$cache->fetch('n', KEY, fn() => pcntl_fork() ? sleep(HOUR) : exit(meet('child')));")
    child = php.expect("child")
    waiter = php.start(OWNER)
    php.await_waiters(1)
    os.kill(php.started[0].pid, signal.SIGKILL)
    php.expect("computing").release("taken over")
    assert waiter.output() == "taken over"
    child.release()


def test_forked_workers_share_the_handle_and_compute_each_key_once(php, sekali):
    php("""
        computes(['before the fork']);
        for ($i = 0; $i < 4; $i++) {
            if (pcntl_fork() === 0) {
                foreach (range(1, 500) as $id) {
                    same("v$id", $cache->fetch('shared', [$id], fn() => "v$id", wait: HOUR));
                }
                exit();
            }
        }
        while (pcntl_wait($status) > 0) {
            same(0, $status);
        }
    """)
    counters = sekali.stats("shared")
    assert (counters["misses"], counters["hits"]) == (500, 1500)


def test_a_waiter_outlasts_a_healthy_seven_seconds_by_default(php):
    script = "echo $cache->fetch('n', KEY, fn() => meet('computing'));"
    scripts = [php.start(script) for _ in range(20)]
    computing = php.expect("computing")
    php.await_waiters(19)
    time.sleep(7)
    computing.release("once")
    assert [script.output() for script in scripts] == ["once"] * 20


def test_two_scripts_that_nest_keys_in_opposite_orders_finish(php):
    scripts = [php.start(f"""
        $inner = fn() => $cache->fetch('n', '{inner}', fn() => 'done', wait: HOUR);
        echo $cache->fetch('n', '{outer}', fn() => meet('owner') . $inner());
    """) for outer, inner in ("ab", "ba")]
    for arrival in [php.expect("owner") for _ in scripts]:
        arrival.release()
    assert [script.output() for script in scripts] == ["done"] * 2


def test_a_waiter_goes_ahead_of_an_owner_that_needs_its_flock(php):
    lock = "flock($file = fopen('lock', 'c'), LOCK_EX);"
    holder = php.start(lock + "meet('locked'); echo (int) computes(KEY, wait: HOUR);")
    locked = php.expect("locked")
    php.start(f"$cache->fetch('n', KEY, function () {{ meet('owner'); {lock} }});")
    php.expect("owner").release()
    locked.release()
    assert holder.output() == "1"
