<?php

// A visitor counter that draws each image once, and writes only to RAM.
//
//     <img src="counter.php?design=retro">              counts a visit
//     <img src="counter.php?design=retro&repeat=1">     shows the count again

declare(strict_types=1);

const RELEASE = '1.0'; // the store outlives a deploy: change this whenever draw() changes
const DESIGNS = ['retro' => [0x101010, 0x33ff66], 'paper' => [0xfaf6e9, 0x333333]];
const KEPT_DAYS = 30;

/**
 * Stands in for the site's own records, and starts again after a reboot. The counts cannot live
 * in the cache, which may drop any entry.
 *
 * @return array{total: int, days: array<int, int>}
 */
function tally(bool $count): array
{
    $directory = getenv('COUNTER_DIRECTORY') ?: '/dev/shm/counter';
    @mkdir($directory, 0700);
    if (is_link($directory) || (fileperms($directory) & 0077) !== 0) {
        throw new RuntimeException("$directory is not private");
    }
    $file = fopen("$directory/tally.json", 'c+');
    flock($file, LOCK_EX);
    $tally = json_decode(stream_get_contents($file), true) ?? ['total' => 0, 'days' => []];
    if ($count) {
        $tally['total']++;
        $tally['days'][today()] = ($tally['days'][today()] ?? 0) + 1;
        $tally['days'] = array_slice($tally['days'], -KEPT_DAYS, preserve_keys: true);
        ftruncate($file, 0);
        rewind($file);
        fwrite($file, json_encode($tally));
    }
    fclose($file);
    return $tally;
}

function today(): int
{
    return intdiv(time(), 24 * 3600);
}

/** @param array<int, int> $days */
function visits_in_last(int $span, array $days): int
{
    $is_recent = fn(int $day): bool => $day > today() - $span;
    return array_sum(array_filter($days, $is_recent, ARRAY_FILTER_USE_KEY));
}

/** @param array<int, int> $days */
function draw(string $design, int $total, array $days): string
{
    [$paper, $ink] = DESIGNS[$design];
    $recent = sprintf('week %d  month %d', visits_in_last(7, $days), visits_in_last(30, $days));
    $image = imagecreatetruecolor(180, 44);
    imagefill($image, 0, 0, $paper);
    imagestring($image, 5, 8, 5, sprintf('%08d', $total), $ink);
    imagestring($image, 2, 8, 25, $recent, $ink);
    ob_start();
    imagepng($image);
    return ob_get_clean();
}

$design = in_array($_GET['design'] ?? '', array_keys(DESIGNS), true) ? $_GET['design'] : 'retro';
['total' => $total, 'days' => $days] = tally(count: !isset($_GET['repeat']));

// The key has what the image shows, never the whole request: one parameter that changes each
// time, such as a mouse position, would end all hits. The TTL bounds what is left out of it, the
// weekly and monthly totals.
$cache = new Sekali\Cache(getenv('SEKALI_STORE') ?: 'web', maxSize: '16M');
$png = $cache->fetch(
    'counter',
    ['release' => RELEASE, 'design' => $design, 'total' => $total],
    fn(): string => draw($design, $total, $days),
    ttl: 3600,
);

header('Content-Type: image/png');
header('Cache-Control: no-store');
echo $png;
