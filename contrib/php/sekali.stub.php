<?php

// The extension's declarations, for editors and static analysers. Never load this file.

namespace Sekali;

/**
 * A cache that the processes of one host share.
 *
 * A duration is seconds, or text such as "1h30m"; null stands for its default.
 */
final class Cache
{
    public const FOREVER = INF;

    /**
     * @param string $store A name, or a path if it has a "/".
     * @param int|string|null $maxSize The limit of a store that this call creates, such as "16M".
     */
    public function __construct(string $store, int|string|null $maxSize = null)
    {
    }

    /**
     * The stored value, or else the result of $compute, which one process runs for all.
     *
     * @template T
     * @param array<array-key, mixed> $fields
     * @param callable(): T $compute
     * @return T
     */
    public function fetch(
        string $namespace,
        array $fields,
        callable $compute,
        int|float|string|null $ttl = null,
        int|float|string|null $stale = null,
        int|float|string|null $wait = null,
        float $verify = 0.0,
    ): mixed {
    }

    /**
     * The stored value, or else $default. Never waits.
     *
     * @param array<array-key, mixed> $fields
     */
    public function get(
        string $namespace,
        array $fields,
        mixed $default = null,
        int|float|string|null $ttl = null,
        int|float|string|null $stale = null,
    ): mixed {
    }

    /**
     * @param array<array-key, mixed> $fields
     * @return bool False if the value was not stored; see lastError().
     */
    public function put(
        string $namespace,
        array $fields,
        mixed $value,
        int|float|string|null $ttl = null,
        int|float|string|null $stale = null,
    ): bool {
    }

    /**
     * @param array<array-key, mixed> $fields
     * @return bool False if the key may still have a value; see lastError().
     */
    public function delete(string $namespace, array $fields): bool
    {
    }

    /** Why this object's latest put() or delete() returned false; null if it did not. */
    public function lastError(): ?string
    {
    }

    /** Why the store is being bypassed; null while it works. */
    public function status(): ?string
    {
    }

    /** The store's directory. */
    public function path(): string
    {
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
}
