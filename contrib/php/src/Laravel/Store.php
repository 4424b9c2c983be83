<?php

declare(strict_types=1);

namespace Sekali\Laravel;

use Illuminate\Cache\RetrievesMultipleKeys;
use Illuminate\Cache\TaggableStore;
use Illuminate\Cache\TagSet;
use Illuminate\Contracts\Cache\LockProvider;
use Sekali\Cache;

/** A Laravel store over one namespace. As in Laravel's own stores, 0 seconds means for ever. */
final class Store extends TaggableStore implements LockProvider
{
    use RetrievesMultipleKeys;

    /** @param list<string>|null $tags Of all that it stores, and part of each key. */
    public function __construct(
        private readonly Cache $cache,
        private readonly string $namespace = 'laravel',
        private readonly ?array $tags = null,
    ) {
    }

    public function get(mixed $key): mixed
    {
        return $this->cache->get($this->namespace, $this->fields($key));
    }

    /** The callback sets the TTL, and Laravel stores its result whatever it used. */
    public function fetch(mixed $key, callable $compute): mixed
    {
        return $this->cache->fetch(
            $this->namespace,
            $this->fields($key),
            $compute,
            ttl: Cache::FOREVER,
            tags: $this->tags ?? [],
        );
    }

    public function put(mixed $key, mixed $value, mixed $seconds): bool
    {
        return $this->cache->put(...$this->writing($key, $seconds), value: $value);
    }

    public function add(mixed $key, mixed $value, mixed $seconds): bool
    {
        return $this->cache->add(...$this->writing($key, $seconds), value: $value);
    }

    public function forever(mixed $key, mixed $value): bool
    {
        return $this->put($key, $value, 0);
    }

    public function increment(mixed $key, mixed $value = 1): int|false
    {
        return $this->cache->increment(...$this->writing($key, 0), by: (int) $value);
    }

    public function decrement(mixed $key, mixed $value = 1): int|false
    {
        return $this->increment($key, -$value);
    }

    public function touch(mixed $key, mixed $seconds): bool
    {
        return $this->cache->touch($this->namespace, $this->fields($key), $seconds ?: null);
    }

    public function forget(mixed $key): bool
    {
        return $this->cache->remove($this->namespace, $this->fields($key));
    }

    public function flush(): bool
    {
        return $this->tags === null
            ? $this->cache->clear($this->namespace)
            : $this->cache->invalidate($this->tags);
    }

    public function tags(mixed $names): TaggedCache
    {
        $names = array_values(array_map(strval(...), is_array($names) ? $names : func_get_args()));
        $store = new self($this->cache, $this->namespace, $names);
        return new TaggedCache($store, new TagSet($store, $names));
    }

    /** Locks have a namespace of their own, so that flush() releases none. */
    public function lock(mixed $name, mixed $seconds = 0, mixed $owner = null): Lock
    {
        $owner = $owner === null ? null : (string) $owner;
        return new Lock($this->cache, "$this->namespace.locks", "$name", $seconds + 0, $owner);
    }

    public function restoreLock(mixed $name, mixed $owner): Lock
    {
        return $this->lock($name, 0, $owner);
    }

    public function getPrefix(): string
    {
        return $this->namespace;
    }

    public function getCache(): Cache
    {
        return $this->cache;
    }

    private function fields(mixed $key): array|string
    {
        return $this->tags === null ? "$key" : ['key' => "$key", 'tags' => $this->tags];
    }

    /** The arguments that put(), add() and increment() share. */
    private function writing(mixed $key, mixed $seconds): array
    {
        $ttl = $seconds ?: null;
        return [$this->namespace, $this->fields($key), 'ttl' => $ttl, 'tags' => $this->tags ?? []];
    }
}
