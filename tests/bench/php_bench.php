<?php

// Times the PHP extension beside APCu and a file per key on tmpfs.
//
//     php -n -d extension=BUILD/contrib/php/sekali.so -d extension=apcu -d apc.enable_cli=1 \
//         -d apc.shm_size=1G -d apc.entries_hint=200000 -d memory_limit=1G php_bench.php [--quick]
//
// Prints tab-separated rows: work, peer, sekali_p50_ns, sekali_p99_ns, peer_p50_ns, peer_p99_ns,
// target_ratio. Contenders take turns in rounds, and workers start each turn together. All build
// their key from the same three values inside the timed loop: the peers as a string, and sekali
// both as fields and as a string. Reading the clock costs a good part of a hit, so a sample is the
// mean of a few calls. The full run needs about 4 GB of RAM.

declare(strict_types=1);

require __DIR__ . '/php_data.php';

const SITE = 'example.org';
const DESIGN = 'retro';
const CALLS_PER_SAMPLE = 16;
const LARGE_BYTES = 256 << 10;
const TURN_NS = 20_000_000;
const UNTAGGED_HITS = [
    ['get', 'apcu_fetch'], ['fetch', 'apcu_fetch'], ['fetch', 'apcu_entry'], ['fetch', 'file'],
];
const OTHER_HITS = [
    ['get of a string key', 'apcu_fetch'], ['tagged get', 'get'], ['tagged fetch', 'fetch'],
];
const STORES = [['put', 'apcu_store'], ['put', 'file, renamed'], ['increment', 'apcu_inc']];

/** A shape of data, and for each contender a closure that makes one call for each id. */
final class Workload
{
    /** @var array<string, Closure(list<int>): mixed> */
    public readonly array $contenders;

    /** With no bytes, a value is an array of rows. */
    public function __construct(
        string $directory,
        public int $keys,
        public int $bytes,
        public bool $isSkewed,
    ) {
        mkdir($files = "$directory/files", recursive: true);
        $cache = new Sekali\Cache("$directory/store", maxSize: '3G');
        $value = $bytes ? random_bytes($bytes) : rows(50);
        $this->contenders = self::readers($cache, $files) + self::writers($cache, $files, $value)
            + self::counters($cache);

        apcu_clear_cache();
        foreach (['put', 'apcu_store', ...($bytes ? ['file, renamed'] : [])] as $writer) {
            $this->contenders[$writer](range(0, $keys - 1));
        }
        for ($id = 0; $id < $keys; $id++) {
            $fields = ['site' => SITE, 'design' => DESIGN, 'total' => $id];
            $cache->put('tagged', $fields, $value, tags: 'products');
            $cache->put('counter', SITE . ':' . DESIGN . ":$id", $value);
        }
        // A contender that missed would be timed doing less than the others.
        foreach (self::readers($cache, $files) as $name => $read) {
            for ($id = 0; $id < $keys && ($bytes || $name !== 'file'); $id++) {
                $read([$id]) === $value or throw new RuntimeException("$name lost key $id");
            }
        }
    }

    /** @return array<string, Closure(list<int>): mixed> */
    private static function readers(Sekali\Cache $cache, string $files): array
    {
        [$site, $design] = [SITE, DESIGN];
        return [
            'get' => function (array $ids) use ($cache, $site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = $cache->get(
                        'counter',
                        ['site' => $site, 'design' => $design, 'total' => $id],
                    );
                }
                return $hit;
            },
            'get of a string key' => function (array $ids) use ($cache, $site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = $cache->get('counter', "$site:$design:$id");
                }
                return $hit;
            },
            'fetch' => function (array $ids) use ($cache, $site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = $cache->fetch(
                        'counter',
                        ['site' => $site, 'design' => $design, 'total' => $id],
                        fn(): int => $id,
                    );
                }
                return $hit;
            },
            'tagged get' => function (array $ids) use ($cache, $site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = $cache->get(
                        'tagged',
                        ['site' => $site, 'design' => $design, 'total' => $id],
                    );
                }
                return $hit;
            },
            'tagged fetch' => function (array $ids) use ($cache, $site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = $cache->fetch(
                        'tagged',
                        ['site' => $site, 'design' => $design, 'total' => $id],
                        fn(): int => $id,
                        tags: 'products',
                    );
                }
                return $hit;
            },
            'apcu_fetch' => function (array $ids) use ($site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = apcu_fetch("counter:$site:$design:$id");
                }
                return $hit;
            },
            'apcu_entry' => function (array $ids) use ($site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = apcu_entry("counter:$site:$design:$id", fn(): int => $id);
                }
                return $hit;
            },
            'file' => function (array $ids) use ($files, $site, $design): mixed {
                foreach ($ids as $id) {
                    $hit = file_get_contents("$files/counter:$site:$design:$id");
                }
                return $hit;
            },
        ];
    }

    /** @return array<string, Closure(list<int>): void> */
    private static function writers(Sekali\Cache $cache, string $files, mixed $value): array
    {
        [$site, $design] = [SITE, DESIGN];
        return [
            'put' => function (array $ids) use ($cache, $site, $design, $value): void {
                foreach ($ids as $id) {
                    $cache->put(
                        'counter',
                        ['site' => $site, 'design' => $design, 'total' => $id],
                        $value,
                    ) or throw new RuntimeException($cache->lastError());
                }
            },
            'apcu_store' => function (array $ids) use ($site, $design, $value): void {
                foreach ($ids as $id) {
                    apcu_store("counter:$site:$design:$id", $value)
                        or throw new RuntimeException('APCu is full');
                }
            },
            'file, renamed' => function (array $ids) use ($files, $site, $design, $value): void {
                $draft = "$files/draft" . getmypid();
                foreach ($ids as $id) {
                    file_put_contents($draft, $value);
                    rename($draft, "$files/counter:$site:$design:$id");
                }
            },
        ];
    }

    /** @return array<string, Closure(list<int>): void> */
    private static function counters(Sekali\Cache $cache): array
    {
        [$site, $design] = [SITE, DESIGN];
        return [
            'increment' => function (array $ids) use ($cache, $site, $design): void {
                foreach ($ids as $id) {
                    $cache->increment('rate', ['site' => $site, 'design' => $design, 'id' => $id])
                        or throw new RuntimeException($cache->lastError());
                }
            },
            'apcu_inc' => function (array $ids) use ($site, $design): void {
                foreach ($ids as $id) {
                    apcu_inc("rate:$site:$design:$id")
                        or throw new RuntimeException('APCu is full');
                }
            },
        ];
    }

    /** @return list<float> nanoseconds a call */
    public function takeTurn(string $contender): array
    {
        $run = $this->contenders[$contender];
        $calls = $this->bytes >= LARGE_BYTES ? 1 : CALLS_PER_SAMPLE;
        $samples = [];
        $deadline = hrtime(true) + TURN_NS;
        do {
            for ($ids = []; count($ids) < $calls;) {
                $ids[] = $this->isSkewed ? skewed($this->keys) : mt_rand(0, $this->keys - 1);
            }
            $start = hrtime(true);
            $run($ids);
            $end = hrtime(true);
            $samples[] = ($end - $start) / $calls;
        } while ($end < $deadline);
        return $samples;
    }
}

/**
 * @param list<string> $contenders
 * @param resource|null $partner
 * @return array<string, list<float>>
 */
function work(Workload $workload, array $contenders, int $rounds, mixed $partner): array
{
    mt_srand(getmypid());
    $samples = array_fill_keys($contenders, []);
    for ($round = 0; $round < $rounds; $round++) {
        foreach ($contenders as $contender) {
            if ($partner && (fwrite($partner, '.') !== 1 || fread($partner, 1) !== '.')) {
                throw new RuntimeException('the other worker has died');
            }
            array_push($samples[$contender], ...$workload->takeTurn($contender));
        }
    }
    return $samples;
}

/**
 * @param list<string> $contenders
 * @return array<string, list<float>>
 */
function measure(Workload $workload, array $contenders, int $rounds, int $workers): array
{
    if ($workers === 1) {
        return work($workload, $contenders, $rounds, null);
    }
    [$near, $far] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
    if (pcntl_fork() === 0) {
        fclose($near);
        fwrite($far, serialize(work($workload, $contenders, $rounds, $far)));
        exit();
    }
    fclose($far);
    $mine = work($workload, $contenders, $rounds, $near);
    $theirs = unserialize(stream_get_contents($near));
    pcntl_wait($status);
    return array_merge_recursive($mine, $theirs);
}

function target(string $ours, string $peer, Workload $workload, int $workers): string
{
    $isFew = $workload->keys <= 1000;
    return match ("$ours, $peer") {
        'get, apcu_fetch' => match ($workload->bytes) {
            100 => $isFew || $workload->isSkewed || $workers === 2 ? '2' : '1.2',
            4096 => $isFew ? '5' : '',
            LARGE_BYTES => $workload->keys < 100 ? '20' : '',
            0 => '50',
        },
        'fetch, apcu_entry' => $workload->bytes === 100 && $isFew ? '2' : '',
        'fetch, file' => $workload->bytes === 100 ? '8' : '',
        'tagged get, get', 'tagged fetch, fetch' => '0.75',
        'put, apcu_store' => $workload->bytes === 100 && $workers === 2 ? '1' : '',
        default => '',
    };
}

/** @param list<array{string, string}> $pairs sekali's call and its peer */
function compare(Workload $workload, array $pairs, int $rounds, int $workers): void
{
    // A counter has one size, and a file holds no array.
    $suits = fn(array $pair): bool => ($pair[0] !== 'increment' || $workload->bytes === 100)
        && ($workload->bytes || !str_starts_with($pair[1], 'file'));
    $pairs = array_filter($pairs, $suits);
    $contenders = array_values(array_unique(array_merge(...$pairs)));
    $figures = array_map(percentiles(...), measure($workload, $contenders, $rounds, $workers));
    foreach ($pairs as [$ours, $peer]) {
        $work = sprintf(
            'PHP %s, %s, %s keys%s, %s',
            in_array($ours, ['put', 'increment'], true) ? $ours : "hit by $ours",
            match (true) {
                $workload->bytes === 0 => 'array of 50 rows',
                $workload->bytes < 1024 => "$workload->bytes B",
                default => ($workload->bytes >> 10) . ' KiB',
            },
            number_format($workload->keys),
            $workload->isSkewed ? ', skewed' : '',
            $workers === 1 ? 'one worker' : 'two workers',
        );
        $target = target($ours, $peer, $workload, $workers);
        echo "$work\t$peer\t$figures[$ours]\t$figures[$peer]\t$target\n";
    }
}

function remove_tree(string $path): void
{
    foreach (new FilesystemIterator($path) as $name => $entry) {
        $entry->isDir() ? remove_tree($name) : unlink($name);
    }
    rmdir($path);
}

/** @param callable(): mixed $work */
function succeeds_in_child(callable $work): bool
{
    if (pcntl_fork() === 0) {
        pcntl_signal(SIGINT, SIG_DFL);
        $work();
        exit();
    }
    pcntl_wait($status);
    return $status === 0;
}

function compare_all(Workload $workload, int $rounds): void
{
    // With skewed keys, contenders would push each other's hot keys out of a process's kept values.
    $groups = $workload->isSkewed
        ? [UNTAGGED_HITS, ...array_chunk(OTHER_HITS, 1)]
        : [[...UNTAGGED_HITS, ...OTHER_HITS], STORES];
    foreach ($groups as $pairs) {
        succeeds_in_child(function () use ($workload, $pairs, $rounds): void {
            compare($workload, $pairs, $rounds, workers: 1);
            compare($workload, $pairs, $rounds, workers: 2);
        }) or exit(1);
    }
}

/** In a process of its own, because an open handle keeps the RAM of a removed store. */
function run_workload(int $rounds, int $keys, int $bytes, bool $isSkewed = false): bool
{
    $directory = '/dev/shm/sekali-php-bench-' . bin2hex(random_bytes(6));
    mkdir($directory, 0700);
    $succeeded = succeeds_in_child(
        fn() => compare_all(new Workload($directory, $keys, $bytes, $isSkewed), $rounds),
    );
    remove_tree($directory);
    return $succeeded;
}

if (!extension_loaded('sekali') || !function_exists('apcu_enabled') || !apcu_enabled()) {
    fwrite(STDERR, "php_bench.php needs the options of php that its first lines give\n");
    exit(2);
}
pcntl_signal(SIGINT, SIG_IGN); // Ctrl-C ends the workload, and this process then tidies up
$quick = in_array('--quick', $argv, true);
$shapes = [[1000, 100], [100_000, 100], [100_000, 100, true], [300, 4096], [8, LARGE_BYTES], [50, 0]];
foreach ($quick ? $shapes : [...$shapes, [100_000, 4096], [1000, LARGE_BYTES]] as $shape) {
    run_workload($quick ? 3 : 15, ...$shape) or exit(1);
}
