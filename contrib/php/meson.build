php_config = find_program('php-config', required: get_option('php'))
if not php_config.found()
  subdir_done()
endif

php = {}
foreach item : ['version', 'includes', 'prefix', 'extension-dir', 'ini-dir', 'php-binary']
  php += {item: run_command(php_config, '--' + item, check: true).stdout().strip()}
endforeach
if not get_option('php').require(
  php['version'].version_compare('>=8.2') and not meson.is_cross_build(),
  error_message: 'the extension needs PHP 8.2 or later, and a native build',
).allowed()
  subdir_done()
endif

# PHP's macros declare parameters that go unused, and some that shadow the module's globals.
php_args = ['-DZEND_ENABLE_STATIC_TSRMLS_CACHE=1', '-Wno-unused-parameter', '-Wno-shadow']
foreach include : php['includes'].split()
  php_args += '-isystem' + include.substring(2)
endforeach

# PHP looks in one directory. An install under any other prefix stays inside that prefix.
fs = import('fs')
php_is_system_wide = get_option('prefix') in [php['prefix'], '/usr/local']

php_extension = shared_module(
  'sekali',
  files(
    'alias.c',
    'arguments.c',
    'cache.c',
    'computations.c',
    'fetch.c',
    'fields.c',
    'kept.c',
    'log.c',
    'lossless.c',
    'module.c',
    'reads.c',
    'refresh.c',
    'stores.c',
    'values.c',
    'writes.c',
  ),
  name_prefix: '',
  c_args: php_args,
  dependencies: sekali_static_dep,
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--exclude-libs,ALL',
  override_options: ['c_std=gnu11'],
  install: true,
  install_dir: php_is_system_wide ? php['extension-dir'] : get_option('libdir') / 'php',
)
php_program = find_program(php['php-binary'], required: false)
php_data = get_option('datadir') / 'sekali'
install_data('sekali.stub.php', 'wordpress/object-cache.php', install_dir: php_data)
install_data('composer.json', 'sekali.stub.php', install_dir: php_data / 'composer')
install_subdir('src', install_dir: php_data / 'composer')

# Debian's layout, where `phpenmod sekali` then turns the extension on.
php_modules = fs.parent(fs.parent(php['ini-dir'])) / 'mods-available'
if php_is_system_wide and fs.is_dir(php_modules)
  install_data('sekali.ini', install_dir: php_modules)
endif
