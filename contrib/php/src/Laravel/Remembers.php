<?php

declare(strict_types=1);

namespace Sekali\Laravel;

use Closure;
use Illuminate\Cache\Events\CacheHit;
use Illuminate\Cache\Events\CacheMissed;
use Illuminate\Cache\Events\KeyWritten;

/** @internal Routes remember() through fetch(), so that one process computes for all. */
trait Remembers
{
    public function remember(mixed $key, mixed $ttl, Closure $callback): mixed
    {
        if (!is_string($key) && !is_int($key)) {
            return parent::remember($key, $ttl, $callback);
        }
        $seconds = false;
        $compute = function () use ($key, $ttl, $callback, &$seconds): mixed {
            $this->announce(CacheMissed::class, $key);
            $value = $callback();
            $ttl = value($ttl, $value);
            $seconds = $ttl === null ? null : $this->getSeconds($ttl);
            $this->store->getCache()->expireAfter($seconds);
            return $value;
        };
        $value = $this->store->fetch($key, $compute);
        if ($seconds === false) {
            // To Laravel a stored null is a miss.
            if ($value === null) {
                $this->store->forget($key);
                return $this->store->fetch($key, $compute);
            }
            $this->announce(CacheHit::class, $key, $value);
        } elseif ($seconds !== 0) {
            $this->announce(KeyWritten::class, $key, $value, $seconds);
        }
        return $value;
    }

    public function rememberForever(mixed $key, Closure $callback): mixed
    {
        return $this->remember($key, null, $callback);
    }

    private function announce(string $event, mixed ...$arguments): void
    {
        // Since Laravel 11, an event starts with the store's name.
        $name = property_exists($event, 'storeName') ? [$this->getName()] : [];
        $this->event(new $event(...$name, ...$arguments));
    }
}
