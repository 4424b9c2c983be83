"""Tags, and what a result inherits from the calls inside its callback."""

import pytest


def test_invalidation_reaches_every_kind_of_entry(php):
    php("""
        $cache->put('n', 'put', 1, tags: 'a');
        $cache->add('n', 'add', 2, tags: ['b', 7]);
        $cache->fetch('n', 'fetch', fn() => 3, tags: ['c']);
        $cache->fetch('n', 'late', fn() => $cache->tag('c', ['d']) ?? 4);
        $left = fn() => $cache->getMany('n', ['put', 'add', 'fetch', 'late']);
        same([[1, 2, 3, 4], true], [$left(), $cache->invalidate('7', ['d'])]);
        same([0 => 1, 2 => 3], $left());
        same([true, []], [$cache->invalidate('a', 'c'), $left()]);
        throws('TypeError', '$tags', fn() => $cache->put('n', KEY, 1, tags: [null]));
        throws('ArgumentCountError', 'named', fn() => $cache->invalidate(tag: 'a'));
    """)


@pytest.mark.parametrize("late, early", [("$cache->tag('t');", "[]"), ("", "'t'")])
def test_an_invalidation_stops_a_computation_under_way(php, late, early):
    owner = php.start(f"""
        $cache->fetch('n', KEY, function () use ($cache) {{ meet('read'); {late} }}, tags: {early});
    """)
    read = php.expect("read")
    php("$cache->invalidate('t');")
    read.release()
    owner.output()
    php("same(true, computes(KEY));")


@pytest.mark.parametrize("warm", ["", "$inner();"])
@pytest.mark.parametrize("call", ["$inner()", "(new Fiber($inner))->start()"])
@pytest.mark.parametrize("edit", ["$cache->invalidate('t');", "file_put_contents('f', 'new');"])
def test_tags_and_files_are_inherited(php, warm, call, edit):
    php(f"""
        $fields = ['f' => new Sekali\\File('f')];
        $inner = fn() => $cache->fetch('inner', $fields, fn() => 1, tags: 't');
        {warm}
        $cache->fetch('n', KEY, fn() => $cache->fetch('middle', KEY, fn() => {call}));
        same(false, computes(KEY));
        {edit}
        same(true, computes(KEY));
    """)


def test_expiry_and_discarding_are_inherited(php):
    php("""
        $nested = fn($key, $call)
            => $cache->fetch('n', $key, fn() => $cache->fetch('i', $key, $call));
        $nested('brief', fn() => $cache->expireAfter(600));
        $nested('failed', $cache->discard(...));
        $cache->fetch('n', 'own', fn() => $cache->expireAfter(600), ttl: HOUR);
        foreach ([$cache->ttl('n', 'brief'), $cache->ttl('n', 'own')] as $left) {
            same(true, $left > 500 && $left <= 600);
        }
        same([null, null], [$cache->ttl('n', 'failed'), $cache->ttl('i', 'failed')]);
    """)


def test_interleaved_fibers_keep_their_own_tags(php):
    php("""
        $fibers = [];
        foreach (['a', 'b'] as $id) {
            $compute = fn() => Fiber::suspend() ?? $cache->fetch('i', $id, fn() => $id, tags: $id);
            $fibers[] = $fiber = new Fiber(fn() => $cache->fetch('n', $id, $compute));
            $fiber->start();
        }
        array_map(fn($fiber) => $fiber->resume(), $fibers);
        $cache->invalidate('a');
        same([1 => 'b'], $cache->getMany('n', ['a', 'b']));
    """)


def test_a_fiber_may_outlive_the_callback_that_started_it(php):
    php("""
        $compute = fn() => Fiber::suspend() ?? $cache->tag('t') ?? 'late';
        $fiber = new Fiber(fn() => $cache->fetch('i', KEY, $compute));
        $cache->fetch('n', KEY, fn() => $fiber->start());
        $fiber->resume();
        same('late', $cache->get('i', KEY));
    """)


def test_a_result_that_filled_in_a_missing_value_does_not_come_back(php):
    php("""
        $page = fn($price) => $cache->fetch('page', KEY, fn() => $cache->get('price', KEY)
            ?? ($cache->put('price', KEY, $price, tags: 't') ? $price : null));
        same([1, 1], [$page(1), $page(1)]);
        $cache->invalidate('t');
        same(2, $page(2));
    """)


def test_a_value_of_another_store_is_never_served_old(php):
    php("""
        $other = new Sekali\\Cache('./other');
        $read = fn() => $other->fetch('n', KEY, fn() => $other->get('setting', KEY));
        $page = fn() => $cache->fetch('n', KEY, $read);
        same([null, null], [$page(), $page()]);
        $other->put('setting', KEY, 'set');
        same('set', $page());
    """)
    assert "another store" in php.log


def test_a_result_of_another_store_needs_a_ttl(php):
    php("""
        $other = new Sekali\\Cache('./other');
        $calls = 0;
        $read = function () use ($other, &$calls) {
            return $other->fetch('n', KEY, function () use (&$calls) { return ++$calls; });
        };
        same(1, $cache->fetch('page', KEY, $read));
        same(1, $cache->fetch('brief', KEY, $read, ttl: 60));
        $other->clear('n');
        same(2, $cache->fetch('page', KEY, $read));
        same(1, $cache->fetch('brief', KEY, $read, ttl: 60));
    """)
