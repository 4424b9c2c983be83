<?php

declare(strict_types=1);

namespace Sekali\Laravel;

use Illuminate\Cache\CacheManager;
use Illuminate\Contracts\Container\Container;
use Sekali\Cache;

/** Adds the cache driver "sekali". */
final class ServiceProvider extends \Illuminate\Support\ServiceProvider
{
    public function register(): void
    {
        $this->callAfterResolving('cache', function (CacheManager $manager): void {
            // The manager binds the closure to itself, so `self` would not be this class.
            $manager->extend('sekali', fn(Container $app, #[\SensitiveParameter] array $config)
                : Repository => ServiceProvider::repository($app, $config));
        });
    }

    /** @internal */
    public static function repository(
        Container $app,
        #[\SensitiveParameter] array $config,
    ): Repository {
        // Sites that share a user often share the default prefix too, but not a key and a database.
        $database = $app['config']['database.connections.' . $app['config']['database.default']];
        $site = [$app['config']['app.key'], $database['host'] ?? '', $database['database'] ?? ''];
        $prefix = $config['prefix']
            ?? $app['config']['cache.prefix'] . substr(hash('sha256', serialize($site)), 0, 12);
        $cache = new Cache(
            $config['name'] ?? 'laravel',
            $config['max_size'] ?? null,
            $config['upstream'] ?? null,
            $config['upstream_secret'] ?? null,
        );
        $repository = new Repository(new Store($cache, $prefix), $config);
        if ($app->bound('events') && ($config['events'] ?? true)) {
            $repository->setEventDispatcher($app['events']);
        }
        return $repository;
    }
}
