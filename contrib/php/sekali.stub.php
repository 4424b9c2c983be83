<?php

// The extension's declarations, for editors and static analysers. Composer loads this file only
// where the extension is missing: every value is then computed, and nothing is stored.

namespace Sekali;

/**
 * A cache that the processes of one host share.
 *
 * A duration is seconds, text such as "1h30m", an interval or a time;
 * null stands for its default. A string in place of fields is the one field "key".
 */
final class Cache
{
    public const FOREVER = INF;

    private ?string $lastError = null;

    /**
     * @param string $store A name, or a path if it has a "/".
     * @param int|string|null $maxSize The limit of a new store, such as "16M". A smaller store
     *     grows to it, unless `sekali resize` set its limit.
     * @param ?string $upstream A Valkey or Redis server through which hosts share the cache, such
     *     as "redis://:password@host". null means $SEKALI_UPSTREAM, and "" means none.
     * @param ?string $upstream_secret The same on each host. null means $SEKALI_UPSTREAM_SECRET.
     */
    public function __construct(
        string $store,
        int|string|null $maxSize = null,
        #[\SensitiveParameter] ?string $upstream = null,
        #[\SensitiveParameter] ?string $upstream_secret = null,
    ) {
    }

    /**
     * The stored value, or else the result of $compute, which one process runs for all.
     *
     * @template T
     * @param callable(): T $compute
     * @param bool $defer Under php-fpm, refresh a stale value after the response.
     * @return T
     */
    public function fetch(
        string $namespace,
        array|string $fields,
        callable $compute,
        \DateInterval|\DateTimeInterface|int|float|string|null $ttl = null,
        \DateInterval|\DateTimeInterface|int|float|string|null $stale = null,
        \DateInterval|\DateTimeInterface|int|float|string|null $wait = null,
        ?float $verify = null,
        array|string|int $tags = [],
        bool $defer = true,
    ): mixed {
        return $compute();
    }

    /** The stored value, or else $default. Never waits. */
    public function get(
        string $namespace,
        array|string $fields,
        mixed $default = null,
        \DateInterval|\DateTimeInterface|int|float|string|null $ttl = null,
        \DateInterval|\DateTimeInterface|int|float|string|null $stale = null,
    ): mixed {
        return $default;
    }

    /** The hits, under the positions or keys of the list. */
    public function getMany(
        string $namespace,
        array $listOfFields,
        \DateInterval|\DateTimeInterface|int|float|string|null $ttl = null,
        \DateInterval|\DateTimeInterface|int|float|string|null $stale = null,
    ): array {
        return [];
    }

    /** The seconds that are left, which may be FOREVER; null if the key has no value. */
    public function ttl(string $namespace, array|string $fields): ?float
    {
        return null;
    }

    /** In a callback of fetch(): gives its result these tags. */
    public function tag(array|string|int ...$tags): void
    {
    }

    /** In a callback of fetch(): shortens its result's TTL. */
    public function expireAfter(\DateInterval|\DateTimeInterface|int|float|string|null $ttl): void
    {
    }

    /** In a callback of fetch(): its result is returned and not stored. */
    public function discard(): void
    {
    }

    /** False if the value was not stored. */
    public function put(
        string $namespace,
        array|string $fields,
        mixed $value,
        \DateInterval|\DateTimeInterface|int|float|string|null $ttl = null,
        \DateInterval|\DateTimeInterface|int|float|string|null $stale = null,
        array|string|int $tags = [],
    ): bool {
        return $this->fail();
    }

    /** True for the one caller that stored it. */
    public function add(
        string $namespace,
        array|string $fields,
        mixed $value,
        \DateInterval|\DateTimeInterface|int|float|string|null $ttl = null,
        array|string|int $tags = [],
        bool $evictable = false,
    ): bool {
        return $this->fail();
    }

    /** The new number. $ttl applies when the counter is created. */
    public function increment(
        string $namespace,
        array|string $fields,
        int $by = 1,
        \DateInterval|\DateTimeInterface|int|float|string|null $ttl = null,
        array|string|int $tags = [],
        bool $create = true,
    ): int|false {
        return $this->fail();
    }

    /** Starts the TTL again. False if the key has no value. */
    public function touch(
        string $namespace,
        array|string $fields,
        \DateInterval|\DateTimeInterface|int|float|string|null $ttl = null,
        \DateInterval|\DateTimeInterface|int|float|string|null $stale = null,
    ): bool {
        return $this->fail();
    }

    /** False if the key may still have a value. */
    public function delete(string $namespace, array|string $fields): bool
    {
        return $this->fail();
    }

    /** As delete(), but false if it found nothing, or a value other than $onlyIf. */
    public function remove(
        string $namespace,
        array|string $fields,
        string|int|null $onlyIf = null,
    ): bool {
        return $this->fail();
    }

    /** Drops one namespace, or all. True once nothing older can be served. */
    public function clear(?string $namespace = null): bool
    {
        return $this->fail();
    }

    /** Drops what carries any of these tags. True once nothing older can be served. */
    public function invalidate(array|string|int ...$tags): bool
    {
        return $this->fail();
    }

    /** Why this object's latest write could not take effect; null if it could. */
    public function lastError(): ?string
    {
        return $this->lastError;
    }

    /** Why the store is being bypassed; null while it works. */
    public function status(): ?string
    {
        return 'the sekali extension is not loaded';
    }

    /** The store's directory. */
    public function path(): string
    {
        return '';
    }

    private function fail(): bool
    {
        $this->lastError = $this->status();
        return false;
    }
}

/** A field that stands for the content of a file or directory tree. */
final class File
{
    public function __construct(public readonly string $path)
    {
    }
}

/** A field of bytes rather than text, to match a key made in C or Python. */
final class Bytes
{
    public function __construct(public readonly string $data)
    {
    }
}

/** @internal Stands in as unserialize_callback_func while a stored value is read. */
function refuse_missing_class(string $class): never
{
    throw new \Error("Class \"$class\" not found");
}

/** @internal The shutdown function that refreshes stale values after the response. */
function refresh_stale_values(): void
{
}
