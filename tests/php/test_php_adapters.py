"""The Composer package, under the PSRs' shared tests, Symfony's contracts and Laravel."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import Running

HERE = Path(__file__).parent
LOAD = f"require '{HERE}/adapters/autoload.php';"
POOL = LOAD + "$pool = new Sekali\\Pool($cache);"
LARAVEL = LOAD + "$laravel = laravel();"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    copy = shutil.copytree(HERE.parents[1] / "contrib/php", tmp_path_factory.mktemp("c") / "php")
    env = {"PATH": "/usr/bin", "COMPOSER_HOME": copy / "home", "COMPOSER_DISABLE_NETWORK": "1",
           "COMPOSER_ALLOW_SUPERUSER": "1"}
    subprocess.run(["composer", "dump-autoload", "-nq"], cwd=copy, env=env, check=True)
    return copy


@pytest.fixture(autouse=True)
def with_package(php, package):
    php.env["PACKAGE"] = str(package)
    php.ini["error_reporting"] = "E_ALL & ~E_DEPRECATED"  # Debian's Laravel is older than its PHP


def test_the_integration_tests_of_both_psrs_and_of_tags(php):
    options = php.options(extensions=["ctype", "dom", "mbstring", "tokenizer", "xml", "xmlwriter"])
    runs = []
    for suite in (HERE / "adapters").glob("*Test.php"):
        command = [php.program, *options, "/usr/bin/phpunit", "--do-not-cache-result",
                   "--bootstrap", HERE / "adapters/autoload.php", suite]
        env = {**php.env, **php.sanitizer_env, "SEKALI_STORE": str(php.directory / suite.stem)}
        runs.append(Running(php.spawn(command, env)))
    outputs = [run.output() for run in runs]
    assert all(re.search(r"^OK \(", output, re.M) for output in outputs), "".join(outputs)
    passed = [int(re.search(r"^OK \((\d+) tests", output, re.M)[1]) for output in outputs]
    assert len(passed) == 3 and sum(passed) > 300


def test_a_key_of_digits_comes_back_as_text(php):
    php(LOAD + """
        $simple = new Sekali\\SimpleCache($cache);
        $simple->set('7', 'seven');
        foreach ($simple->getMultiple(['7', '8'], 'none') as $key => $value)
            $seen[] = [$key, $value];
        same([['7', 'seven'], ['8', 'none']], $seen);
    """)


def test_symfonys_callback_sets_tags_expiry_and_saving(php):
    php(POOL + """
        $inner = fn() => $pool->get('inner', fn($item) => $item->tag('t')->expiresAfter(60) && 1);
        same([true, true], [$pool->get('outer', $inner), $pool->get('outer', fn() => 'again')]);
        $pool->get('inner', fn() => 'again', metadata: $metadata);
        same([['t' => 't'], true], [$metadata['tags'], $metadata['expiry'] > time()]);
        $pool->invalidateTags(['t']);
        same([2, 3], [$pool->get('outer', fn() => 2), $pool->get('outer', fn() => 3, INF)]);
        $pool->get('unsaved', fn($item, &$save) => $save = false);
        $pool->get('past', fn($item) => $item->expiresAfter(0) && 1);
        $pool->get('long', fn($item) => $item->expiresAfter(PHP_INT_MAX) && 1);
        same([false, false, true], array_map($pool->hasItem(...), ['unsaved', 'past', 'long']));
    """)


@pytest.mark.parametrize("call", [
    POOL + "echo $pool->get('k', $compute);",
    LARAVEL + "echo $laravel->remember('k', 60, $compute);",
    LARAVEL + "echo $laravel->tags('t')->rememberForever('k', $compute);",
], ids=["symfony", "laravel", "laravel-tags"])
def test_one_process_computes_for_all(php, call):
    scripts = [php.start("$compute = fn() => meet('computing');" + call) for _ in range(3)]
    computing = php.expect("computing")
    php.await_waiters(2)
    computing.release("once")
    assert [script.output() for script in scripts] == ["once"] * 3


def test_laravel_answers_as_with_its_own_array_store(php):
    php(LARAVEL + r"""
        $story = fn($c) => [
            $c->put('a', [1], 60), $c->get('a'), $c->add('a', 2, 60), $c->add('b', 2, 60),
            $c->increment('b', 3), $c->decrement('new'), $c->many(['a', 'none']), $c->pull('b'),
            $c->forget('b'), $c->put('a', 1, 0), $c->has('a'), $c->putMany([7 => 'x'], 60),
            $c->get(7), $c->remember('r', 60, fn() => null), $c->remember('r', 60, fn() => 1),
            $c->remember('r', 60, fn() => 2), $c->remember('z', 0, fn() => 1), $c->get('z'),
            $c->remember('d', new DateInterval('PT1M'), fn() => false), $c->get('d'),
            $c->tags('t', 'u')->put('r', 5), $c->tags(['t', 'u'])->get('r'), $c->get('r'),
            $c->tags('v')->increment('n'), $c->tags('u')->flush(), $c->tags('t', 'u')->get('r'),
            $c->tags('v')->get('n'), $c->flush(), $c->get('r'), $c->tags('v')->get('n'),
        ];
        same($story(new Illuminate\Cache\Repository(new Illuminate\Cache\ArrayStore())),
             $story($laravel));
        $laravel->put('mine', 1);
        same([1, null], [laravel()->get('mine'), laravel('another site')->get('mine')]);
        $laravel->getEventDispatcher()->listen('*', fn($name) => print(class_basename($name)));
        $laravel->remember('e', 60, fn() => 1) + $laravel->remember('e', 60, fn() => 1);
    """, prints="CacheMissedKeyWrittenCacheHit", extensions=["mbstring"])


def test_laravels_locks_and_rate_limiter(php):
    php(LARAVEL + r"""
        [$mine, $other] = [$laravel->lock('l', 600), $laravel->lock('l')];
        same([true, true, false], [$mine->get(), $laravel->flush(), $other->get()]);
        same([false, false], [$other->release(), $other->get()]);
        same(true, $laravel->restoreLock('l', $mine->owner())->release());
        same('ran', $other->block(1, fn() => 'ran'));
        $locked = fn() => $laravel->lock('inner')->get(fn() => random_bytes(16));
        same($laravel->remember('r', 60, $locked), $laravel->remember('r', 60, $locked));
        $limiter = new Illuminate\Cache\RateLimiter($laravel->store());
        same([1, 2], [$limiter->hit('k', 600), $limiter->hit('k', 600)]);
        same([true, false], [$limiter->tooManyAttempts('k', 2), $limiter->tooManyAttempts('k', 3)]);
    """, extensions=["mbstring"])


def test_without_the_extension_everything_is_computed(php):
    script = php.script(LARAVEL + r"""
        $cache = new Sekali\Cache('web');
        $simple = new Sekali\SimpleCache($cache);
        echo $cache->fetch('n', [new Sekali\File('f')], fn() => 1, ttl: 5, tags: 't');
        echo (new Sekali\Pool($cache))->get('k', fn() => 2), $simple->set('k', 0);
        echo $simple->get('k', 3), $laravel->remember('k', 5, fn() => 4), $cache->lastError();
    """)
    del php.ini["extension"], php.ini["auto_prepend_file"]
    output = Running(php.spawn([php.program, *php.options(), script], php.env)).output()
    assert output == "1234the sekali extension is not loaded"
