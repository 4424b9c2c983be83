"""A value comes back as it went in, or is computed again."""

import shlex

import pytest


def test_values_come_back_exactly(php):
    php(r"""
        enum Suit { case Hearts; }
        class Point { public function __construct(private int $x, protected ?Point $next) {} }
        $cycle = new stdClass();
        $cycle->self = $cycle;
        $loop = [1];
        $loop[] = &$loop;
        $values = [
            null, false, true, '', 'N;', "\0", 0, -0.0, 0.1 + 0.2, INF, [], [1, 'a' => [null]],
            Suit::Hearts, new Point(1, new Point(2, null)), $cycle, $loop, range(0, 5000),
            new DateTimeImmutable('2020-02-29 12:00 Asia/Jakarta'), new ArrayObject([1]),
            ['O:1:"X":0:{}'], new SplQueue(), new SplFixedArray(1), new DateInterval('P1D'),
            array_reduce(range(1, 4096), fn($inner) => [$inner]),
            ...array_map('random_bytes', [...range(1020, 1030), 4096, 3 << 20]),
            ...array_map(fn($size) => [random_bytes($size)], range(1000, 1020)),
        ];
        foreach ($values as $i => $value) {
            same($value, $cache->fetch('fetched', [$i], fn() => $value));
            same($value, $cache->fetch('fetched', [$i], fn() => 'computed again'));
            same(true, $cache->put('put', [$i], $value));
            same($value, $cache->get('put', [$i], default: 'missing'));
        }
    """)
    assert php.log == ""


def test_floats_are_exact_whatever_the_ini_says(php):
    php("""
        $cache->put('n', KEY, [0.1 + 0.2]);
        same(true, $cache->get('n', KEY) === [0.1 + 0.2]);
        same('d:0.3;', serialize(0.1 + 0.2));
    """, ini={"serialize_precision": 5})


def test_changing_a_result_does_not_change_the_next_hit(php):
    php("""
        $shared = 'text';
        $by_reference = function &() use (&$shared) { return $shared; };
        $text = $cache->fetch('text', KEY, $by_reference);
        $text[0] = 'n';
        $cache->fetch('object', KEY, fn() => (object) ['a' => 1])->a = 2;
        $cache->get('object', KEY)->a = 3;
        same(['text', 'text'], [$shared, $cache->get('text', KEY)]);
        same(1, $cache->get('object', KEY)->a);
    """)


@pytest.mark.parametrize(
    "value, reason",
    [
        ("fn() => 1", "Closure"),
        ("[new class {}]", "anonymous"),
        ("STDERR", "resource"),
        ("['a' => [new stdClass(), (object) ['log' => STDERR]]]", "resource"),
        ("new Holder(new Holder(1), STDERR)", "resource"),
        ("new ArrayObject([STDERR])", "resource"),
        ("new Refuses()", "not today"),
        ("new Sleeps(new Limit(new ArrayIterator([1])))", "Limit"),
        ("new LimitIterator(new ArrayIterator([1]))", "LimitIterator"),
        ("array_reduce(range(1, 5000), fn($inner) => [$inner])", "deep"),
        ("new Sleeps(array_reduce(range(1, 4500), fn($inner) => [$inner]))", "deep"),
    ],
)
def test_what_cannot_be_serialized_is_returned_and_removes_the_older_value(php, value, reason):
    php(f"""
        class Holder {{ function __construct(private $a, private $b = null) {{}} }}
        class Limit extends LimitIterator {{}}
        class Sleeps {{
            function __construct(public $a) {{}}
            function __sleep() {{ return ['a']; }}
        }}
        class Refuses {{ function __serialize() {{ throw new Exception('not today'); }} }}
        $value = {value};
        same(true, $value === $cache->fetch('n', KEY, fn() => $value));
        same(true, computes(KEY));
        same(false, $cache->put('n', KEY, $value));
        same(true, str_contains($cache->lastError(), '{reason}'));
        same(true, computes(KEY));
    """)
    assert "cannot serialize a result" in php.log


@pytest.mark.parametrize("result, reason", [
    ("fn() => 1", b"not stored: it cannot be serialized"),
    ("$cache->discard()", b"not stored: the script discarded it"),
])
def test_the_recent_misses_say_why_a_result_was_not_stored(php, result, reason):
    php(f"$cache->fetch('n', KEY, fn() => {result});")
    assert reason in php.peer("misses")


def test_a_class_may_leave_its_resource_out(php):
    php("""
        class Log {
            public $stream;
            function __construct(public string $name) { $this->stream = STDERR; }
            function __sleep() { return ['name']; }
        }
        same(true, $cache->put('n', KEY, new Log('access')));
        same('access', $cache->get('n', KEY)->name);
    """)


@pytest.mark.parametrize(
    "before, value, after",
    [
        ("class A {}", "new A()", ""),
        ("class A {}", "[new ArrayObject([new A()])]", ""),
        ("class A {}", "new A()", "spl_autoload_register(fn() => throw new Exception());"),
        ("class A { public $x = 'a'; }", "new A()", "class A { public int $x; }"),
        ("class A {}", "new A()", "class A { function __wakeup() { throw new Error(); } }"),
        ("enum A { case Old; }", "A::Old", "enum A { case Fresh; }"),
        ("enum A { case Old; }", "A::Old", ""),
        ("class A {}", "[[new A()]]", "class A { public int $added; }"),
        ("class A { public $old; }", "new A()", "class A { public $renamed; }"),
        ("class P {} class A extends P {}", "new A()",
         "class P { private $added = 1; } class A extends P {}"),
    ],
)
def test_what_no_longer_unserializes_is_computed_in_silence(php, before, value, after):
    php(f"{before} same(true, $cache->put('n', KEY, {value}));")
    php(after + """
        set_error_handler(fn($level, $message) => print($message));
        same('default', $cache->get('n', KEY, 'default'));
        same([true, false], [computes(KEY), computes(KEY)]);
        same(-1, error_reporting());
        array_map('spl_autoload_unregister', spl_autoload_functions());
        same(__PHP_Incomplete_Class::class, unserialize('O:1:"B":0:{}')::class);
        trigger_error('still handled');
    """, prints="still handled")
    assert php.log.count("cannot read a stored value") == 1


def test_a_failing_hook_that_uses_the_cache_does_not_disturb_the_key(php, sekali):
    php("""
        class A {
            function __wakeup() { $GLOBALS['cache']->put('hook', ['x'], 1); throw new Error(); }
        }
        $cache->put('n', KEY, new A());
        same([true, false, 1], [computes(KEY), computes(KEY), $cache->get('hook', ['x'])]);
    """)
    counters = sekali.stats("n")
    assert (counters["misses"], counters["hits"]) == (1, 1)


def test_classes_are_autoloaded_and_their_hooks_may_use_the_cache(php):
    (php.directory / "A.php").write_text("""<?php
        class A {
            function __sleep() { $GLOBALS['cache']->put('hook', ['sleep'], [1]); return []; }
            function __wakeup() { same([1], $GLOBALS['cache']->get('hook', ['sleep'])); }
        }
    """)
    autoload = "spl_autoload_register(fn($class) => require \"$class.php\");"
    php(autoload + "$cache->put('n', KEY, [new A(), 'tail']);")
    php(autoload + "$hit = $cache->get('n', KEY); same([new A(), 'tail'], $hit);")


def test_a_serialize_in_progress_does_not_leak_into_a_stored_value(php):
    php("""
        class Old implements Serializable {
            function serialize() { $GLOBALS['cache']->put('n', KEY, $GLOBALS['pair']); return ''; }
            function unserialize($_) { same($GLOBALS['pair'], $GLOBALS['cache']->get('n', KEY)); }
        }
        $object = (object) ['a' => 1];
        $pair = [$object, $object];
        unserialize(serialize(['first', $object, new Old()]));
        same($pair, $cache->get('n', KEY));
    """, ini={"error_reporting": "E_ALL & ~E_DEPRECATED"})


@pytest.mark.parametrize("hook", ["__sleep", "__wakeup"])
def test_exit_in_a_hook_still_exits(php, hook):
    php(f"""
        class A {{ function {hook}() {{ exit('bye'); }} }}
        $cache->fetch('n', KEY, fn() => new A());
        $cache->fetch('n', KEY, fn() => print('computed'));
        echo 'went on';
    """, prints="bye")


def test_a_heap_comes_back_whole_or_is_not_stored(php):
    php("""
        [$queue, $least] = [new SplPriorityQueue(), new SplMinHeap()];
        $queue->insert('item', 1);
        $least->insert('item');
        foreach ([$queue, $least] as $heap) {
            // PHP can serialize heaps since 8.5.
            same(PHP_VERSION_ID >= 80500, $cache->put('n', KEY, [$heap]));
            same('item', $cache->fetch('n', KEY, fn() => [$heap])[0]->top());
        }
    """)


def test_a_value_over_the_limit_is_returned_and_the_advice_stores_it(php, sekali):
    setting = r"""
        $small = new Sekali\Cache('./small', maxSize: '4M');
        $large = str_repeat('x', 5 << 20);
    """
    php(setting + r"""
        same($large, $small->fetch('n', KEY, fn() => $large));
        same([true, null], [$small->put('n', KEY, 'old'), $small->lastError()]);
        same([false, true], [$small->put('n', KEY, $large), is_string($small->lastError())]);
        same([null, null], [$small->get('n', KEY), $small->status()]);
    """)
    lines = php.log.splitlines()
    assert "cannot store a result" in lines[0] and "cannot put" in lines[1]
    assert all("has 5 MiB, and the store takes up to 2 MiB" in line for line in lines)
    sekali(*shlex.split(lines[0].split("run: sekali ")[1]))
    php(setting + "same(true, $small->put('n', KEY, $large));")


def test_calls_leak_no_memory(php):
    php(r"""
        $round = function () use ($cache) {
            foreach (['a', str_repeat('b', 5000), [str_repeat('c', 5000)], fn() => 1] as $value) {
                $cache->delete('n', KEY);
                $cache->fetch('n', KEY, fn() => $value);
                $cache->fetch('n', KEY, fn() => $value, verify: 1);
                $cache->put('n', KEY, $value, ttl: '1h');
                $cache->get('n', KEY, [$value]);
                $cache->get('n', [new Sekali\File('a'), new Sekali\Bytes('b'), STDERR]);
                throws('Error', '', fn() => $cache->fetch('e', KEY, fn() => throw new Error()));
                (new Sekali\Cache($cache->path()))->put('n', [STDERR], 1);
            }
        };
        for ($i = 0; $i < 50; $i++) {
            $round();
            $used = $i < 2 ? memory_get_usage() : $used;
        }
        same($used, memory_get_usage());
    """)
