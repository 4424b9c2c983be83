<?php

// Debian's frameworks, and the package as Composer loads it.

foreach (['Psr/SimpleCache', 'Symfony/Contracts/Cache', 'Illuminate/Cache',
          'Illuminate/Config', 'Illuminate/Container', 'Illuminate/Events'] as $library) {
    require_once "$library/autoload.php";
}
require getenv('PACKAGE') . '/vendor/autoload.php';

function laravel(string $key = 'one site'): Illuminate\Cache\CacheManager
{
    $app = new Illuminate\Container\Container();
    $stores = ['mine' => ['driver' => 'sekali', 'name' => getenv('SEKALI_STORE')]];
    $app['config'] = new Illuminate\Config\Repository(
        ['app' => ['key' => $key], 'cache' => ['default' => 'mine', 'stores' => $stores]],
    );
    $app->instance('events', new Illuminate\Events\Dispatcher());
    (new Illuminate\Cache\CacheServiceProvider($app))->register();
    $package = json_decode(file_get_contents(getenv('PACKAGE') . '/composer.json'));
    (new $package->extra->laravel->providers[0]($app))->register();
    return $app['cache'];
}
