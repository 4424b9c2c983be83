<?php

declare(strict_types=1);

namespace Sekali\Laravel;

/** What Cache::tags() gives. Its store carries the tags, so their versions stay out of the key. */
final class TaggedCache extends \Illuminate\Cache\TaggedCache
{
    use Remembers;

    public function flush(): bool
    {
        return $this->store->flush();
    }

    public function taggedItemKey(mixed $key): string
    {
        return (string) $key;
    }
}
