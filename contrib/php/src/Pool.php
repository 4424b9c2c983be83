<?php

declare(strict_types=1);

namespace Sekali;

use Psr\Cache\CacheItemInterface;
use Psr\Cache\CacheItemPoolInterface;
use Symfony\Contracts\Cache\TagAwareCacheInterface;

/**
 * PSR-6 with tags, and Symfony's cache contracts, over one namespace. It has the methods of
 * cache/tag-interop but not its interfaces, which PHP cannot load beside psr/cache 3.
 */
final class Pool implements CacheItemPoolInterface, TagAwareCacheInterface
{
    public function __construct(
        private readonly Cache $cache,
        private readonly string $namespace = 'psr6',
        private readonly int|\DateInterval|null $defaultTtl = null,
    ) {
    }

    /** One process runs the callback for all, so only a $beta of INF recomputes early. */
    public function get(
        string $key,
        callable $callback,
        ?float $beta = null,
        ?array &$metadata = null,
    ): mixed {
        if ($beta !== null && $beta < 0) {
            Arguments::refuse('$beta must not be negative', "$beta");
        }
        if ($beta === INF) {
            $this->delete($key);
        }
        $compute = fn(): array => $this->compute(new Item($key, null), $callback);
        // The callback sets the TTL, and Symfony stores its result whatever it used.
        [$value, $metadata]
            = $this->cache->fetch($this->namespace, self::fields($key), $compute, Cache::FOREVER);
        return $value;
    }

    public function delete(string $key): bool
    {
        return $this->deleteItem($key);
    }

    public function getItem(mixed $key): Item
    {
        $record = $this->cache->get($this->namespace, self::fields($key));
        return new Item($key, $record);
    }

    /** @return iterable<string, Item> not an array, which would turn the key "7" into a number */
    public function getItems(array $keys = []): iterable
    {
        return self::byKey(array_map($this->getItem(...), Arguments::keys($keys)));
    }

    public function hasItem(mixed $key): bool
    {
        return $this->getItem($key)->isHit();
    }

    public function clear(): bool
    {
        return $this->cache->clear($this->namespace);
    }

    public function deleteItem(mixed $key): bool
    {
        return $this->cache->delete($this->namespace, self::fields($key));
    }

    public function deleteItems(array $keys): bool
    {
        return !in_array(false, array_map($this->deleteItem(...), Arguments::keys($keys)), true);
    }

    public function save(CacheItemInterface $item): bool
    {
        if (!$item instanceof Item) {
            return false;
        }
        [$record, $expiry, $tags] = $item->export();
        $fields = self::fields($item->getKey());
        $ttl = $expiry ?? $this->defaultTtl;
        return $this->cache->put($this->namespace, $fields, $record, $ttl, tags: $tags);
    }

    /** Saves at once: there is no round trip to spare, and a late save could undo an edit. */
    public function saveDeferred(CacheItemInterface $item): bool
    {
        return $this->save($item);
    }

    public function commit(): bool
    {
        return true;
    }

    public function invalidateTag(mixed $tag): bool
    {
        return $this->invalidateTags([$tag]);
    }

    public function invalidateTags(array $tags): bool
    {
        return $this->cache->invalidate(Arguments::keys($tags, 'tag'));
    }

    /** Not the field "key", so that a SimpleCache in this namespace never reads a record. */
    private static function fields(mixed $key): array
    {
        return ['item' => Arguments::key($key)];
    }

    /** @param array<Item> $items */
    private static function byKey(array $items): \Generator
    {
        foreach ($items as $item) {
            yield $item->getKey() => $item;
        }
    }

    private function compute(Item $item, callable $callback): array
    {
        $save = true;
        [$record, $expiry, $tags] = $item->set($callback($item, $save))->export();
        $this->cache->tag($tags);
        $this->cache->expireAfter($expiry ?? $this->defaultTtl);
        if (!$save) {
            $this->cache->discard();
        }
        return $record;
    }
}
