<?php

declare(strict_types=1);

namespace Sekali;

/** A key, tag or TTL that PSR-6 or PSR-16 does not allow. */
final class InvalidArgumentException extends \InvalidArgumentException implements
    \Psr\Cache\InvalidArgumentException,
    \Psr\SimpleCache\InvalidArgumentException
{
}
