"""Arguments, policies, stores and the status, as a PHP programmer meets them."""

import os
import pwd
import socket
import subprocess

import pytest


def test_get_put_delete(php):
    php("""
        same([null, 7], [$cache->get('n', KEY), $cache->get('n', KEY, default: 7)]);
        same(true, $cache->put(namespace: 'n', fields: KEY, value: 'a'));
        same(['a', null], [$cache->get('n', KEY), $cache->get('other', KEY)]);
        same([true, true], [$cache->delete('n', KEY), $cache->delete('n', KEY)]);
        same([null, null, null], [$cache->get('n', KEY), $cache->lastError(), $cache->status()]);
        same(getenv('SEKALI_STORE'), $cache->path());
    """)


def test_every_kind_of_callable(php):
    php("""
        class Magic {
            function __invoke() { return 'invoke'; }
            function __call($name, $arguments) { return $name; }
            private function hidden() { return 'private'; }
            function viaPrivate($cache) { return $cache->fetch('p', KEY, [$this, 'hidden']); }
            static function fixed() { return 'static'; }
        }
        same('private', (new Magic())->viaPrivate($cache));
        $callables = [new Magic(), [new Magic(), 'called'], 'Magic::fixed', 'phpversion'];
        foreach ([...$callables, ...$callables] as $i => $callable) {
            same($callable(), $cache->fetch('n', [$i % 4], $callable));
        }
    """)


def test_an_entry_must_be_within_both_ttls(php):
    php(r"""
        same([true, true], [computes(['zero'], ttl: 0), computes(['zero'])]);
        same([true, true], [computes(['past'], ttl: -5), computes(['past'])]);
        $cache->put('n', ['short'], 'a', ttl: 0.01);
        $cache->put('n', KEY, 'a');
        usleep(50_000);
        same(null, $cache->get('n', ['short']));
        foreach ([null, 300, 300.5, '300', '5M', '1h30m', PHP_INT_MAX, $cache::FOREVER] as $ttl) {
            same('a', $cache->get('n', KEY, ttl: $ttl));
        }
        same(null, $cache->get('n', KEY, ttl: '10ms'));
        same(true, computes(KEY, ttl: 0.01));
    """)


def test_verify_recomputes_a_hit(php, sekali):
    php("same([true, false, true], [computes(KEY), computes(KEY), computes(KEY, verify: 1)]);")
    assert sekali.stats("n")["verify_mismatches"] == 1


def test_wrong_arguments_are_named(php):
    php(r"""
        use Sekali\Cache;
        throws('ArgumentCountError', 'at least 1', fn() => new Cache());
        throws('ValueError', '$store', fn() => new Cache(''));
        throws('ValueError', '$store', fn() => new Cache("./a\0b"));
        foreach (['lots', '1K', -1, 0, '65G', "16M\0"] as $size) {
            throws('ValueError', '$maxSize', fn() => new Cache('./a', $size));
        }
        throws('ValueError', '$ttl', fn() => computes(KEY, ttl: 'soon'));
        throws('ValueError', '$stale', fn() => computes(KEY, stale: NAN));
        throws('TypeError', '$wait', fn() => computes(KEY, wait: []));
        throws('ValueError', '$verify', fn() => computes(KEY, verify: 2));
        throws('TypeError', '$compute', fn() => $cache->fetch('n', KEY, 'no_such_function'));
        throws('TypeError', '$fields', fn() => $cache->get('n', STDERR));
        throws('ArgumentCountError', 'at least 3', fn() => $cache->put('n', KEY));
        throws('Error', 'already', fn() => $cache->__construct('./a'));
        throws('Error', 'clone', fn() => clone $cache);
        throws('Exception', 'not allowed', fn() => serialize($cache));
        $file = new Sekali\File('a');
        throws('Error', 'readonly', fn() => $file->path = 'b');
    """)


def test_an_unusable_store_computes_says_why_and_recovers(php):
    php.store.write_text("a file is in the way")
    php("""
        same([true, true], [computes(KEY), computes(KEY)]);
        same(true, str_contains($cache->status(), $cache->path()));
        same([false, $cache->status()], [$cache->put('n', KEY, 1), $cache->lastError()]);
        same([false, 'default'], [$cache->delete('n', KEY), $cache->get('n', KEY, 'default')]);
        unlink($cache->path());
        while (computes(KEY)) {
            usleep(10_000);
        }
        same(null, $cache->status());
    """)
    assert len(php.log.splitlines()) == 1 and str(php.store) in php.log


def test_a_relative_store_is_found_from_the_current_directory(php, sekali):
    php(r"""
        foreach (['one' => '8M', 'two' => 16 << 20] as $site => $size) {
            mkdir($site);
            chdir($site);
            $mine = new Sekali\Cache('./cache', $size);
            chdir('..');
            same($site, $mine->fetch('n', KEY, fn() => $site));
        }
    """)
    for site, size in (("one", 8 << 20), ("two", 16 << 20)):
        assert sekali.json("stats", "-s", php.directory / site / "cache")["max_size_bytes"] == size


def test_idle_handles_are_bounded_and_used_ones_stay(php):
    php(r"""
        $descriptors = [];
        for ($i = 0; $i < 50; $i++) {
            same(true, (new Sekali\Cache("./site$i", '4M'))->put('n', KEY, $i));
            $descriptors[] = count(scandir('/proc/self/fd'));
        }
        same(true, $descriptors[9] > $descriptors[0]);
        same(true, $descriptors[49] <= $descriptors[39]);
        same(0, (new Sekali\Cache('./site0', '4M'))->get('n', KEY));
        same([true, false], [computes(KEY), computes(KEY)]);
    """)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_process_that_drops_root_does_not_get_the_handle_of_root(php):
    php(r"""
        $cache->put('n', KEY, 'for root');
        posix_setuid(posix_getpwnam('nobody')['uid']);
        same(null, (new Sekali\Cache($cache->path()))->get('n', KEY));
    """, extensions=["posix"])


def test_open_basedir_bounds_paths(php, tmp_path):
    php(rf"""
        throws('ValueError', 'open_basedir', fn() => new Sekali\Cache('{tmp_path}/store'));
        $outside = ['f' => new Sekali\File('{tmp_path}/input')];
        same([true, true], [computes($outside), computes($outside)]);
    """, ini={"open_basedir": php.directory})
    assert "open_basedir" in php.log and not os.listdir(tmp_path)


@pytest.mark.skipif("SEKALI_PHP_PRELOAD" in os.environ, reason="the sanitizer has its own handler")
@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_fault_guard_can_be_turned_off(php, setting):
    php(r"""
        computes(KEY);
        preg_match('/SigCgt:\s*(\w+)/', file_get_contents('/proc/self/status'), $caught);
        echo hexdec(substr($caught[1], -8)) >> (SIGBUS - 1) & 1;
    """, ini={"sekali.fault_guard": setting}, prints=setting)


SECRET = "correct horse battery staple"


def test_hosts_share_through_an_upstream_and_no_message_has_its_secrets(php):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = php.spawn(["redis-server", "--bind", "127.0.0.1", "--port", str(port),
                        "--save", "", "--requirepass", "hunter2"], php.env)
    assert any(b"Ready to accept" in line for line in server.stdout)
    place = f"127.0.0.1:{port}"
    shown = php.start(rf"""
        $host = fn($name, $secret = '{SECRET}', $address = 'redis://:hunter2@{place}')
            => new Sekali\Cache("./$name", upstream: $address, upstream_secret: $secret);
        same([true, 'all'], [$host('a')->put('n', KEY, 'all'), $host('b')->get('n', KEY)]);
        // Each of these differs from an open handle in one setting.
        same(true, $host('a', address: '')->put('n', 'local', 'a'));
        same(true, $host('a', '{SECRET}, another')->put('n', 'other', 'a'));
        same([null, null], [$host('b')->get('n', 'local'), $host('b')->get('n', 'other')]);

        foreach ([$host('c', 'staple'), $host('c', address: 'what://:hunter2@{place}'),
                  $host('c', address: 'redis://:hunter22@{place}')] as $broken) {{
            same(false, $broken->put('n', KEY, 1));
            var_dump($broken, $broken->status(), $broken->lastError());
        }}
        foreach ([['', null, 'redis://:hunter2@{place}', '{SECRET}'],
                  ['./c', 'upstream' => "hunter2\0"], ['./c', 'upstream_secret' => "staple\0"],
                  ['./c', '4M', 'upstream_secret' => ['staple']]] as $arguments) {{
            try {{
                new Sekali\Cache(...$arguments);
            }} catch (Error $error) {{
                var_dump("$error", $error->getTrace());
            }}
        }}
    """, ini={"zend.exception_ignore_args": "0"}, env={"SEKALI_UPSTREAM_TIMEOUT": "30s"})
    text = shown.output() + shown.log
    assert text.count("Stack trace") == 4 and "16 characters" in text
    assert "hunter2" not in text and "staple" not in text


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change user")
def test_a_clear_of_the_commands_form_of_another_users_store_fails(php):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    uid = pwd.getpwnam("daemon").pw_uid
    prepare = f"""mount -t tmpfs tmpfs /dev/shm &&
        install -d -o {uid} /dev/shm/sekali-{uid} /dev/shm/sekali-{uid}/web && exec "$@" """
    code = r"""
        $theirs = new Sekali\Cache('daemon:web');
        echo json_encode([$theirs->clear(), str_contains($theirs->lastError(), 'run as that user'),
                          (new Sekali\Cache('shop:v1'))->put('n', 'k', 1)]);
    """
    command = ["unshare", "--mount", "sh", "-c", prepare, "sh", php.program,
               *php.options({"auto_prepend_file": ""}), "-r", code]
    process = php.spawn(command, {**php.env, **php.sanitizer_env})
    assert process.communicate()[0] == b"[false,true,true]"
