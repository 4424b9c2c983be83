<?php

declare(strict_types=1);

namespace Sekali\Laravel;

use Sekali\Cache;

/** A lock among the processes of one host. */
final class Lock extends \Illuminate\Cache\Lock
{
    public function __construct(
        private readonly Cache $cache,
        private readonly string $namespace,
        string $name,
        int|float $seconds,
        ?string $owner,
    ) {
        parent::__construct($name, $seconds, $owner);
    }

    public function acquire(): bool
    {
        $ttl = $this->seconds > 0 ? $this->seconds : null;
        return $this->cache->add($this->namespace, $this->name, $this->owner, $ttl);
    }

    public function release(): bool
    {
        return $this->cache->remove($this->namespace, $this->name, onlyIf: $this->owner);
    }

    public function forceRelease(): void
    {
        $this->cache->delete($this->namespace, $this->name);
    }

    protected function getCurrentOwner(): ?string
    {
        return $this->cache->get($this->namespace, $this->name);
    }
}
