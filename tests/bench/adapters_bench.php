<?php

// Times a hit through each adapter beside its framework's APCu back end. The rows and the options of
// php are as in php_bench.php.

declare(strict_types=1);

use Illuminate\Cache\{ApcStore, ApcWrapper, Repository};
use Symfony\Component\Cache\{Adapter\ApcuAdapter, Psr16Cache};

error_reporting(E_ALL & ~E_DEPRECATED); // Debian's Laravel is older than its PHP
require __DIR__ . '/php_data.php';
foreach (['Psr/SimpleCache', 'Symfony/Component/Cache', 'Illuminate/Cache'] as $name) {
    require_once "$name/autoload.php";
}
spl_autoload_register(function (string $class): void {
    if (str_starts_with($class, 'Sekali\\')) {
        require __DIR__ . '/../../contrib/php/src/' . strtr(substr($class, 7), '\\', '/') . '.php';
    }
});

const KEYS = 50;

/** @param list<object> $caches sekali's, and its peer */
function row(string $work, string $peer, array $caches, Closure $store, Closure $get): void
{
    foreach (['100 B' => str_repeat('x', 100), '50 rows' => rows(50)] as $shape => $value) {
        $keys = array_map(fn(int $id): string => md5("$work$shape$id"), range(1, KEYS));
        $samples = [[], []];
        foreach ($caches as $cache) {
            foreach ($keys as $key) {
                $store($cache, $key, $value);
                $get($cache, $key) === $value or throw new RuntimeException("$work lost a value");
            }
        }
        for ($round = 0; $round < (in_array('--quick', $_SERVER['argv']) ? 100 : 600); $round++) {
            $start = hrtime(true);
            foreach ($keys as $key) {
                $get($caches[$round % 2], $key);
            }
            $samples[$round % 2][] = (hrtime(true) - $start) / KEYS;
        }
        echo "$work, $shape\t$peer\t", implode("\t", array_map(percentiles(...), $samples)), "\t\n";
    }
}

$cache = new Sekali\Cache(getenv('SEKALI_STORE'));
$set = fn(object $cache, string $key, mixed $value): mixed => $cache->set($key, $value, 3600);
$get = fn(object $cache, string $key): mixed => $cache->get($key);
$contract = fn(object $cache, string $key, mixed $value = null): mixed
    => $cache->get($key, fn(): mixed => $value);
$symfony = new ApcuAdapter();
$simple = [new Sekali\SimpleCache($cache), new Psr16Cache($symfony)];
$laravel = [
    new Sekali\Laravel\Repository(new Sekali\Laravel\Store($cache)),
    new Repository(new ApcStore(new ApcWrapper())),
];
row('PSR-16 get', "Symfony's APCu", $simple, $set, $get);
row('Symfony get', "Symfony's APCu", [new Sekali\Pool($cache), $symfony], $contract, $contract);
row('Laravel get', "Laravel's APCu", $laravel, $set, $get);
