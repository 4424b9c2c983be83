<?php

declare(strict_types=1);

namespace Sekali;

/** @internal The PSRs' rules for arguments, which their first versions leave untyped. */
final class Arguments
{
    private const RESERVED = '{}()/\@:';

    public static function key(mixed $key, string $what = 'key'): string
    {
        if (is_string($key) && $key !== '' && strpbrk($key, self::RESERVED) === false) {
            return $key;
        }
        self::refuse("A cache $what must be a non-empty string without " . self::RESERVED, $key);
    }

    /** @return array<array-key, string> each under itself */
    public static function keys(mixed $keys, string $what = 'key'): array
    {
        $checked = [];
        foreach (self::items($keys) as $key) {
            $key = self::key($key, $what);
            $checked[$key] = $key;
        }
        return $checked;
    }

    public static function items(mixed $items): iterable
    {
        return is_iterable($items) ? $items : self::refuse('An iterable is needed', $items);
    }

    public static function ttl(mixed $ttl): int|\DateInterval|null
    {
        return $ttl === null || is_int($ttl) || $ttl instanceof \DateInterval
            ? $ttl
            : self::refuse('A TTL must be an integer, a DateInterval or null', $ttl);
    }

    public static function refuse(string $rule, mixed $given): never
    {
        $shown = is_string($given) ? "\"$given\"" : get_debug_type($given);
        throw new InvalidArgumentException("$rule, $shown given");
    }
}
