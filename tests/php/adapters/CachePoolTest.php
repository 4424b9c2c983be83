<?php

require_once 'Cache/IntegrationTests/autoload.php';

final class CachePoolTest extends Cache\IntegrationTests\CachePoolTest
{
    public function createCachePool(): Sekali\Pool
    {
        return new Sekali\Pool(new Sekali\Cache(getenv('SEKALI_STORE')));
    }
}
