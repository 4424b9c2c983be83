<?php

// A page of 10 arrays, 20 strings and 3 puts, from the cache that the query string names.

declare(strict_types=1);

require __DIR__ . '/php_data.php';

const KEYS = 200; // of each kind

http_response_code(500); // until it has ended well
$cache = $_SERVER['QUERY_STRING'] === 'sekali' ? new Sekali\Cache(getenv('SEKALI_STORE')) : null;
$total = 0;
for ($i = 0; $i < 30; $i++) {
    $id = skewed(KEYS);
    $key = $i < 10 ? "rows:$id" : "text:$id";
    $value = $cache ? $cache->get('page', $key) : apcu_fetch($key);
    if (!$value) {
        $value = $i < 10 ? rows(5 + $id * 7 % 46) : str_repeat('x', 100 + $id * 619 % 4000);
        $cache ? $cache->put('page', $key, $value, 3600) : apcu_store($key, $value, 3600);
    }
    $total += $i < 10 ? $value[4]['id'] : ord($value[99]);
}
for ($i = 0; $i < 3; $i++) {
    [$key, $value] = ['visit:' . mt_rand(0, 9999), str_repeat('v', 200)];
    $cache ? $cache->put('page', $key, $value, 3600) : apcu_store($key, $value, 3600);
}
http_response_code($total === 10 * 5 + 20 * ord('x') ? 200 : 500);
