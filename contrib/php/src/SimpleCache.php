<?php

declare(strict_types=1);

namespace Sekali;

use Psr\SimpleCache\CacheInterface;

/** PSR-16, over one namespace. */
final class SimpleCache implements CacheInterface
{
    public function __construct(
        private readonly Cache $cache,
        private readonly string $namespace = 'psr16',
        private readonly int|\DateInterval|null $defaultTtl = null,
    ) {
    }

    public function get(mixed $key, mixed $default = null): mixed
    {
        return $this->cache->get($this->namespace, Arguments::key($key), $default);
    }

    public function set(mixed $key, mixed $value, mixed $ttl = null): bool
    {
        $ttl = Arguments::ttl($ttl) ?? $this->defaultTtl;
        return $this->cache->put($this->namespace, Arguments::key($key), $value, $ttl);
    }

    public function delete(mixed $key): bool
    {
        return $this->cache->delete($this->namespace, Arguments::key($key));
    }

    public function clear(): bool
    {
        return $this->cache->clear($this->namespace);
    }

    public function has(mixed $key): bool
    {
        return $this->get($key, $this) !== $this;
    }

    public function getMultiple(mixed $keys, mixed $default = null): iterable
    {
        $keys = Arguments::keys($keys);
        $hits = $this->cache->getMany($this->namespace, $keys);
        return self::byKey(array_replace(array_fill_keys($keys, $default), $hits));
    }

    public function setMultiple(mixed $values, mixed $ttl = null): bool
    {
        $stored = true;
        foreach (Arguments::items($values) as $key => $value) {
            // An array turns the key "7" into a number.
            $stored = $this->set(is_int($key) ? (string) $key : $key, $value, $ttl) && $stored;
        }
        return $stored;
    }

    public function deleteMultiple(mixed $keys): bool
    {
        return !in_array(false, array_map($this->delete(...), Arguments::keys($keys)), true);
    }

    /** An array would give the key "7" back as a number. */
    private static function byKey(array $values): \Generator
    {
        foreach ($values as $key => $value) {
            yield (string) $key => $value;
        }
    }
}
