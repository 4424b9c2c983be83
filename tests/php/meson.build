if not is_variable('php_extension') or not php_program.found()
  subdir_done()
endif

php_peer = executable('php-peer', 'peer.c', dependencies: sekali_static_dep)
php_test_depends = [php_extension, php_peer, sekali_command, libsekali.get_shared_lib()]
php_test_env = test_env + {
  'SEKALI_PHP': php_program.full_path(),
  'SEKALI_PHP_EXTENSION': php_extension.full_path(),
  'SEKALI_PHP_PEER': php_peer.full_path(),
  'SEKALI_PKG_CONFIG_PATH': meson.project_build_root() / 'meson-uninstalled',
}

if get_option('b_sanitize').contains('address')
  shallow_dlopen = shared_module(
    'shallow-dlopen',
    'shallow_dlopen.c',
    override_options: ['b_sanitize=none'],
  )
  asan_runtime = run_command(cc.cmd_array(), '-print-file-name=libasan.so', check: true).stdout()
  php_test_depends += shallow_dlopen
  php_test_env += {'SEKALI_PHP_PRELOAD': shallow_dlopen.full_path() + ' ' + asan_runtime.strip()}
endif

php_suites = ['keys', 'values', 'interface', 'flights', 'fpm', 'build', 'counters', 'tags', 'stale']
foreach name : php_suites + ['kept', 'adapters', 'wordpress', 'shop']
  test(
    'php-' + name,
    pytest,
    args: pytest_args + files('test_php_@0@.py'.format(name)),
    env: php_test_env,
    depends: php_test_depends,
    suite: 'php',
    timeout: 300,
  )
endforeach
