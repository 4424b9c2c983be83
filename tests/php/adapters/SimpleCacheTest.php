<?php

require_once 'Cache/IntegrationTests/autoload.php';

final class SimpleCacheTest extends Cache\IntegrationTests\SimpleCacheTest
{
    public function createSimpleCache(): Sekali\SimpleCache
    {
        return new Sekali\SimpleCache(new Sekali\Cache(getenv('SEKALI_STORE')));
    }
}
