"""Counters, locks, and the calls that came with them."""


def test_16_workers_count_exactly_and_one_adds(php):
    workers = [php.start("""
        meet('ready');
        echo (int) $cache->add('n', 'lock', getmypid());
        for ($i = 0; $i < 10_000; $i++) {
            // A busy machine may refuse one, which must then not have counted.
            while ($cache->increment('n', 'hits') === false);
        }
    """) for _ in range(16)]
    for arrival in [php.expect("ready") for _ in workers]:
        arrival.release()
    assert sum(int(worker.output()) for worker in workers) == 1
    php("same(160_000, $cache->get('n', 'hits'));")


def test_counters_ttls_and_removal(php):
    php("""
        same([1, -4], [$cache->increment('n', 'c', ttl: 900), $cache->increment('n', 'c', -5, 5)]);
        same(true, $cache->ttl('n', 'c') > 800);
        same([true, INF], [$cache->touch('n', 'c'), $cache->ttl('n', 'c')]);
        same([false, null], [$cache->touch('n', 'none'), $cache->ttl('n', 'none')]);
        same([false, null], [$cache->increment('n', 'none', create: false), $cache->lastError()]);
        foreach ([PHP_INT_MIN, 0, PHP_INT_MAX - 1] as $number) {
            $cache->put('n', 'c', $number);
            same([$number, $number + 1], [$cache->get('n', 'c'), $cache->increment('n', 'c')]);
        }
        same([false, true], [$cache->increment('n', 'c'), is_string($cache->lastError())]);
        same([true, false], [$cache->add('n', 'lock', 'me'), $cache->add('n', 'lock', 'you')]);
        same([null, false], [$cache->lastError(), $cache->remove('n', 'lock', 'you')]);
        same([true, false], [$cache->remove('n', 'lock', 'me'), $cache->remove('n', 'lock')]);
    """)


def test_string_keys_get_many_and_clear(php):
    php("""
        $cache->put('n', 'a', null);
        $cache->put('n', ['key' => '7'], false);
        $cache->put('other', 'a', 1);
        same([1 => null, 'x' => false], $cache->getMany('n', ['b', ['key' => 'a'], 'x' => 7]));
        throws('TypeError', '$listOfFields', fn() => $cache->getMany('n', ['a', 1.5]));
        same([true, []], [$cache->clear('n'), $cache->getMany('n', ['a'])]);
        same([1, true], [$cache->get('other', 'a'), $cache->clear()]);
        same(null, $cache->get('other', 'a'));
    """)


def test_an_interval_or_a_time_is_a_ttl(php):
    php("""
        foreach ([new DateInterval('PT1H'), new DateTimeImmutable('+1 hour')] as $ttl) {
            $cache->put('n', KEY, 1, $ttl);
            same(true, $cache->ttl('n', KEY) > 3500 && $cache->ttl('n', KEY) < 3601);
        }
        $cache->put('n', KEY, 1, DateInterval::createFromDateString('1 day ago'));
        same(null, $cache->get('n', KEY));
    """)


def test_a_result_that_used_a_lock_a_counter_or_a_ttl_needs_a_ttl(php):
    php(r"""
        $uses = [fn() => $cache->increment('c', 'k'), fn() => $cache->add('c', 'lock', 1),
                 fn() => $cache->ttl('c', 'k'), fn() => $cache->touch('c', 'k'),
                 fn() => $cache->remove('c', 'lock')];
        foreach ($uses as $id => $use) {
            foreach ([null, HOUR, $cache::FOREVER] as $ttl) {
                $fields = [$id, $ttl];
                $compute = fn() => [$use(), random_bytes(16)][1];
                $first = $cache->fetch('n', $fields, $compute, $ttl);
                same($ttl !== null, $cache->fetch('n', $fields, $compute, $ttl) === $first);
                same($ttl ? $first : null, $cache->get('n', $fields));
            }
        }
    """)
    assert len(php.log.splitlines()) == 1 and "until fetch() has a ttl" in php.log
