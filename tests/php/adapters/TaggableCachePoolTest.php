<?php

require_once 'Cache/IntegrationTests/autoload.php';

final class TaggableCachePoolTest extends Cache\IntegrationTests\TaggableCachePoolTest
{
    public function createCachePool()
    {
        return new Sekali\Pool(new Sekali\Cache(getenv('SEKALI_STORE')));
    }

    /** PHPUnit 11 wants a static provider, which the parent's is not. */
    public static function invalidTags(): array
    {
        return (new self('provider'))->invalidKeys();
    }

    /** @dataProvider invalidTags */
    #[PHPUnit\Framework\Attributes\DataProvider('invalidTags')]
    public function testTagAccessorWithInvalidTag($tag)
    {
        parent::testTagAccessorWithInvalidTag($tag);
    }
}
