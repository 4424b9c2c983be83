<?php

// The values, the choice of keys and the statistics that the PHP benchmarks share.

declare(strict_types=1);

/** @return list<array<string, mixed>> as a query gives them */
function rows(int $count): array
{
    return array_map(fn(int $id): array => [
        'id' => $id,
        'name' => "Product number $id",
        'slug' => "product-$id",
        'price' => $id * 1.25,
        'in_stock' => $id % 3 > 0,
    ], range(1, $count));
}

/** An id below $count, the n-th about 1/n as often as the first. */
function skewed(int $count): int
{
    return (int) ($count ** (mt_rand() / mt_getrandmax())) - 1;
}

/** @param list<float> $samples */
function percentiles(array $samples): string
{
    sort($samples);
    $at = fn(float $share): float => $samples[(int) (count($samples) * $share)];
    return sprintf("%.0f\t%.0f", $at(0.5), $at(0.99));
}
