<?php

require_once 'Cache/IntegrationTests/autoload.php';

final class TaggableCachePoolTest extends Cache\IntegrationTests\TaggableCachePoolTest
{
    public function createCachePool()
    {
        return new Sekali\Pool(new Sekali\Cache(getenv('SEKALI_STORE')));
    }
}
