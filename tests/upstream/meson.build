test(
  'upstream-parsers',
  executable(
    'test_parsers',
    'test_parsers.c',
    dependencies: [criterion, sekali_static_dep, libcrypto],
  ),
  suite: 'upstream',
)

upstream_host = executable('host', 'host.c', dependencies: [sekali_static_dep, threads])
foreach name : ['sharing', 'flights', 'outages', 'eviction', 'tls', 'trust', 'command']
  test(
    'upstream-' + name,
    pytest,
    args: pytest_args + files('test_upstream_@0@.py'.format(name)),
    env: test_env + {'SEKALI_HOST': upstream_host.full_path()},
    depends: [sekali_command, dynamic_command, upstream_host],
    suite: 'upstream',
    timeout: 300,
  )
endforeach
