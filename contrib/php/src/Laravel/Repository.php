<?php

declare(strict_types=1);

namespace Sekali\Laravel;

/** Laravel's repository, with single flight. */
final class Repository extends \Illuminate\Cache\Repository
{
    use Remembers;
}
