"""Values that are kept decoded between hits."""

import random
import signal
import time

# A kept value is not the script's memory, so holding one costs nothing.
HOT = """
function hot(string $key): mixed
{
    global $cache;
    for ($i = 0; $i < 5; $i++) {
        $value = $cache->get('n', $key);
    }
    return $value;
}
function is_kept(string $key): bool
{
    hot($key);
    $before = memory_get_usage();
    $value = hot($key);
    return memory_get_usage() === $before;
}
const ROWS = [['id' => 3, 'name' => 'c', 'tags' => ['x', '']], 7 => ['id' => 1.5, 5 => null], []];
"""


def test_a_script_that_changes_a_hit_changes_no_other(php):
    php(HOT + """
        $cache->put('n', 'rows', ROWS);
        $cache->put('n', 'list', [5, 3, 'b', 'a']);
        $cache->put('n', 'text', 'some text');
        same([true, true, true], array_map(is_kept(...), ['rows', 'list', 'text']));
        $changes = [
            fn(&$v) => $v[] = 1, fn(&$v) => $v['new'] = 1, fn(&$v) => sort($v), fn(&$v) => next($v),
            fn(&$v) => array_pop($v), fn(&$v) => array_shift($v), fn(&$v) => krsort($v),
            fn(&$v) => array_splice($v, 1, 1, ['x']), fn(&$v) => $v += range(0, 99),
            fn(&$v) => array_walk_recursive($v, fn(&$item) => $item .= '!'),
            function (&$v) { foreach ($v as &$item) { $item = [$item]; } },
            function (&$v) { unset($v[0]); $v[] = end($v); },
            function (&$v) { $v = new ArrayObject($v); $v[1] = 2; $v = (array) $v; },
            function (&$v) { $v = (object) $v; $v->id = 1; $v = json_encode($v); },
        ];
        foreach (['rows' => ROWS, 'list' => [5, 3, 'b', 'a']] as $key => $expected) {
            foreach ($changes as $change) {
                [$ours, $theirs] = [hot($key), unserialize(serialize($expected))];
                $change($ours);
                $change($theirs);
                same($theirs, $ours);
                same([$expected, 0], [hot($key), key(hot($key))]);
            }
        }
        $text = hot('text');
        $text[0] = 'S';
        $text .= '!';
        same(['Some text!', 'some text', 'c'], [$text, hot('text'), hot('rows')[0]['name']]);
        same(1, ['some text' => 1][hot('text')]);
    """)


def test_rows_with_different_labels_keep_their_own(php):
    php(HOT + """
        $rows = [['a' => 1, 'b' => 2], ['a' => 3, 'c' => 4, 'd' => 5], ['b' => 6], 7, ['b' => 8],
                 [9], [3 => 1, 'c' => [['x' => 1], ['x' => 2, 'y' => 3]]], ['a' => 1, 'c' => []]];
        $cache->put('n', 'rows', $rows);
        same([true, $rows, 3], [is_kept('rows'), hot('rows'), hot('rows')[6]['c'][1]['y']]);
    """)


# The keys differ as little as two can: in a type, a NUL, a boundary between strings, or one byte at
# each length. The model holds what was last written, and knows nothing of the store.
MODEL = r"""
    enum Suit { case Hearts; case Spades; }
    $values = [null, false, true, 0, 1, -1, 4 << 56, 0.0, -0.0, 1.0, 5e-324, '', '0', '1',
               [], [[]], [[], []], [[[[[1]]]]], [[[[[2]]]]], [1], [1 => 1], ['' => 1], ['a', 'b'],
               ['ab', ''], [['a'], 'b'], ['a', ['b']], ['a' => 'b'], Suit::Hearts, Suit::Spades,
               new Sekali\Bytes('1'), range(1, 17), range(0, 16), range(1, 400), range(0, 399)];
    foreach ([...range(0, 17), 238, 239, 240, 255, 256, 300] as $length) {
        foreach (["\0", 'a', 'b'] as $last) {
            $values[] = str_repeat('a', $length) . $last;
        }
    }
    $long = str_repeat('z', 239);
    $keys = [['n', []], ['', 'n'], ['n', ''], ['na', ['b' => 1]], ['n', ['ab' => 1]], ['n', [1]]];
    foreach ($values as $value) {
        array_push($keys, ['n', ['f' => $value]], ['m', ['f' => $value, 'g' => 1]],
                   ['m', ['f' => 1, 'g' => [$value]]], [$long, [$long => $long, 'f' => $value]]);
        is_string($value) && $value !== '' and $keys[] = ['m', $value];
    }
    mt_srand(1);
    [$model, $hits, $kept] = [[], 0, 0];
    for ($step = 1; $step <= 150000; $step++) {
        $id = mt_rand(0, count($keys) - 1);
        [$space, $fields] = mt_rand(0, 1) ? $keys[$id] : unserialize(serialize($keys[$id]));
        $fields = is_array($fields) && mt_rand(0, 1) ? array_reverse($fields, true) : $fields;
        [$dice, $tag, $new] = [mt_rand(0, 999), $id % 50, ["$id", $step]];
        if ($dice < 15) {
            // Half of them lack the tag that fetch() asks with.
            $cache->put($space, $fields, $new, tags: $dice % 2 ? $tag : []);
            $model[$id] = ['value' => $new, 'is_tagged' => $dice % 2, 'is_older' => false];
        } elseif ($dice < 20) {
            $cache->delete($space, $fields);
            unset($model[$id]);
        } elseif ($dice < 23) {
            $cache->invalidate($tag);
            for ($other = $tag; $other < count($keys); $other += 50) {
                if ($model[$other]['is_tagged'] ?? true) {
                    unset($model[$other]);
                } else {
                    $model[$other]['is_older'] = true;
                }
            }
        } elseif ($step % 40000 === 0) {
            $cache->clear($space);
            $model = array_diff_key($model, array_filter($keys, fn($key) => $key[0] === $space));
        } elseif ($dice < 500) {
            $before = memory_get_usage();
            $got = $cache->get($space, $fields);
            $kept += $got && memory_get_usage() === $before;
            same([$step, $model[$id]['value'] ?? null], [$step, $got]);
            [$hits, $got] = [$hits + isset($model[$id]), null];
        } else {
            if ($model[$id]['is_older'] ?? true) {
                $model[$id] = ['value' => $new, 'is_tagged' => true, 'is_older' => false];
            } else {
                $hits++;
            }
            $got = $cache->fetch($space, $fields, fn() => $new, tags: $tag);
            same([$step, $model[$id]['value']], [$step, $got]);
            $got = null;
        }
    }
    same(true, $kept > $hits / 4);
    echo $hits;
"""


def test_similar_keys_follow_a_model_and_every_hit_is_counted(php, sekali):
    hits = int(php.start(MODEL).output())
    assert hits > 100000 and sekali.stats()["hits"] == hits


def test_a_computation_learns_of_a_kept_hit(php):
    php(HOT + """
        $cache->put('n', 'inner', ['old'], tags: 't');
        same(true, is_kept('inner'));
        $outer = fn() => $cache->fetch('n', 'outer', fn() => $cache->get('n', 'inner'));
        same(array_fill(0, 5, ['old']), array_map($outer, range(1, 5)));
        $cache->put('n', 'inner', ['new']);
        same(['new'], $outer());
    """)


def test_a_field_that_changes_during_a_wait_does_not_get_the_other_keys_value(php):
    owner = php.start("echo $cache->fetch('n', ['id' => 1], fn() => meet('computing'));")
    computing = php.expect("computing")
    waiter = php.start("""
        $cache->put('n', ['id' => 2], 'two');
        $id = 1;
        $cache->get('n', ['id' => 2]);
        pcntl_async_signals(true);
        pcntl_signal(SIGUSR1, function () use (&$id) { $id = 2; });
        $cache->fetch('n', ['id' => &$id], fn() => 'computed', wait: HOUR);
        echo $cache->get('n', ['id' => 1], 'none');
    """)
    php.await_waiters(1)
    waiter.process.send_signal(signal.SIGUSR1)
    assert waiter.output() == "none"
    computing.release("one")
    assert owner.output() == "one"


def test_the_callers_ttl_and_verify_apply_to_a_kept_value(php):
    php("""
        same([true, false, false, false], array_map(fn() => computes(KEY), range(1, 4)));
        same(true, computes(KEY, verify: 1));
        same([false, false, false], array_map(fn() => computes(KEY), range(1, 3)));
        usleep(20_000);
        same([null, true], [$cache->get('n', KEY, ttl: 0.01), computes(KEY, ttl: 0.01)]);
    """)


def test_objects_and_references_are_decoded_afresh(php):
    php(HOT + """
        $shared = 1;
        $cache->put('n', 'object', [[new stdClass()]]);
        $cache->put('n', 'reference', [&$shared, &$shared]);
        hot('object')[0][0]->changed = true;
        $pair = hot('reference');
        $pair[0] = 2;
        same([[[new stdClass()]], 2, 1], [hot('object'), $pair[1], hot('reference')[1]]);
    """)


def test_a_value_outlives_its_entry_and_its_request(php, start_fpm):
    fpm = start_fpm(1)
    php(HOT + "$cache->put('n', 'rows', ROWS);")
    for _ in range(3):
        assert fpm(HOT + """
            $held = [hot('rows'), hot('rows')[0]['tags']];
            for ($i = 0; $i < 50; $i++) {
                $cache->put('n', 'rows', array_fill(0, $i, "other $i"));
                same($i, count(hot('rows')));
            }
            $cache->put('n', 'rows', ROWS);
            same([ROWS, ['x', '']], $held);
            echo (int) is_kept('rows');
        """) == "1"


def test_a_worker_that_never_ends_its_request_stays_within_eight_mebibytes(php):
    php(HOT + """
        $cache = new Sekali\\Cache(getenv('SEKALI_STORE') . '-large', maxSize: '1G');
        $private = fn() => (int) explode('RssAnon:', file_get_contents('/proc/self/status'))[1];
        $before = $private();
        for ($i = 0; $i < 3000; $i++) {
            $cache->put('n', 'key' . $i % 500, [str_repeat('x', 30000), $i]);
            same($i, hot('key' . $i % 500)[1]);
        }
        getenv('LD_PRELOAD') or same(true, $private() - $before < 10 * 1024);
    """)


# Each key has one writer, which notes a number in a file once nothing older may be served.
TORTURE = """
    const KEYS = 12;
    $me = (int) getenv('WORKER');
    $floors = fopen('floors', 'r+');
    stream_set_read_buffer($floors, 0);
    $rows = fn($key, $number) => array_fill(0, 1 + $number % 40, [$key, "n$number", $number]);
    for (;;) {
        $key = mt_rand(0, KEYS - 1);
        fseek($floors, 8 * $key);
        $floor = unpack('q', fread($floors, 8))[1];
        $value = $cache->get("n$key", 'rows');
        if ($value && ($value[0][2] < $floor || $value !== $rows($key, $value[0][2]))) {
            exit("key $key gave {$value[0][2]} after $floor");
        }
        if ($key % 3 === $me && (!$value || mt_rand(0, 20) === 0)) {
            $number = hrtime(true);
            $done = match ($value ? mt_rand(0, 5) : 5) {
                0 => $cache->delete("n$key", 'rows'),
                1 => $cache->invalidate("t$key"),
                2 => $cache->clear("n$key"),
                default => $cache->put("n$key", 'rows', $rows($key, $number), tags: "t$key"),
            };
            $done and fseek($floors, 8 * $key) === 0 and fwrite($floors, pack('q', $number));
        }
    }
"""


def test_no_older_value_among_workers_that_are_killed(php, sekali):
    (php.directory / "floors").write_bytes(bytes(8 * 12))
    dice = random.Random(1)
    workers = [php.start(TORTURE, env={"WORKER": str(number)}) for number in range(3)]
    for blow in range(1, 1000):
        time.sleep(0.03)
        number = dice.randrange(3)
        workers[number].process.kill()
        assert workers[number].output(status=-signal.SIGKILL) == ""
        workers[number] = php.start(TORTURE, env={"WORKER": str(number)})
        if blow % 10 == 0 and php.store.exists():
            sekali("prune")
            if blow >= 60 and sekali.stats()["hits"] > 100000:
                break
    for worker in workers:
        worker.process.kill()
        assert worker.output(status=-signal.SIGKILL) == ""
    assert sekali.stats()["hits"] > 100000
