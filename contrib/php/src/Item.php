<?php

declare(strict_types=1);

namespace Sekali;

use Symfony\Contracts\Cache\ItemInterface;

/** An item of a Pool. */
final class Item implements ItemInterface
{
    private mixed $value;
    private ?\DateTimeImmutable $expiry = null;
    /** @var array<array-key, string> */
    private array $tags = [];

    /**
     * @internal
     * @param array{mixed, array<string, mixed>}|null $record The value and metadata of a hit.
     */
    public function __construct(private readonly string $key, private readonly ?array $record)
    {
        $this->value = $record[0] ?? null;
    }

    public function getKey(): string
    {
        return $this->key;
    }

    public function get(): mixed
    {
        return $this->value;
    }

    public function isHit(): bool
    {
        return $this->record !== null;
    }

    public function set(mixed $value): static
    {
        $this->value = $value;
        return $this;
    }

    public function expiresAt(mixed $expiration): static
    {
        if ($expiration !== null && !$expiration instanceof \DateTimeInterface) {
            Arguments::refuse('An expiration must be a DateTimeInterface or null', $expiration);
        }
        $this->expiry = $expiration ? \DateTimeImmutable::createFromInterface($expiration) : null;
        return $this;
    }

    public function expiresAfter(mixed $time): static
    {
        $time = Arguments::ttl($time);
        $now = new \DateTimeImmutable('now', new \DateTimeZone('UTC'));
        // PHP parses only so many digits, and PHP_INT_MAX is a usual way to say "never".
        $this->expiry = is_int($time)
            ? $now->modify(max(0, min($time, 1 << 36)) . ' seconds')
            : ($time ? $now->add($time) : null);
        return $this;
    }

    public function tag(mixed $tags): static
    {
        foreach (is_iterable($tags) ? $tags : [$tags] as $tag) {
            $tag = Arguments::key($tag instanceof \Stringable ? (string) $tag : $tag, 'tag');
            $this->tags[$tag] = $tag;
        }
        return $this;
    }

    public function setTags(array $tags): static
    {
        $this->tags = Arguments::keys($tags, 'tag');
        return $this;
    }

    public function getPreviousTags(): array
    {
        return $this->getMetadata()[self::METADATA_TAGS] ?? [];
    }

    public function getMetadata(): array
    {
        return $this->record[1] ?? [];
    }

    /**
     * @internal
     * @return array{array, ?\DateTimeImmutable, array<string>} The record, its expiry and its tags.
     */
    public function export(): array
    {
        $metadata = [
            self::METADATA_EXPIRY => (float) $this->expiry?->format('U.u'),
            self::METADATA_TAGS => $this->tags,
        ];
        return [[$this->value, array_filter($metadata)], $this->expiry, $this->tags];
    }
}
