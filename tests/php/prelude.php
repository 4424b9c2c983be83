<?php

// Runs before every test script: the cache, assertions, and a meeting point with the test.

declare(strict_types=1);

const KEY = ['id' => 1];
const HOUR = 3600; // a wait that, if it were sat out, would fail the test

$cache = new Sekali\Cache(getenv('SEKALI_STORE'));

function same(mixed $expected, mixed $actual): void
{
    // Unlike ===, this tells 0.0 from -0.0, and compares objects and cycles by content.
    if (serialize($expected) !== serialize($actual)) {
        throw new AssertionError(print_r(['expected' => $expected, 'actual' => $actual], true));
    }
}

function throws(string $class, string $text, callable $call): void
{
    try {
        $call();
    } catch (Throwable $error) {
        same([$class, true], [$error::class, str_contains($error->getMessage(), $text)]);
        return;
    }
    throw new AssertionError("no $class about $text");
}

/** Whether a fetch of these fields had to compute. */
function computes(array $fields, mixed ...$policy): bool
{
    $mine = random_bytes(16);
    return $GLOBALS['cache']->fetch('n', $fields, fn() => $mine, ...$policy) === $mine;
}

/** Tells the test that this point is reached, and returns its answer once it gives one. */
function meet(string $point): string
{
    $test = stream_socket_client('unix://' . getenv('MEETING'));
    fwrite($test, $point . ' ' . getmypid() . "\n");
    return rtrim(fgets($test));
}
