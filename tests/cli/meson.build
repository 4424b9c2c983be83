test(
  'escape',
  executable('escape-test', 'escape_test.c', dependencies: [cli_common_dep, criterion]),
  suite: 'cli',
)

seed = executable('seed', 'seed.c', dependencies: sekali_dep)
cli_env = test_env + {'SEKALI_SEED': seed.full_path(), 'SEKALI_BUILD': meson.project_build_root()}

foreach name : [
  'advice',
  'completions',
  'counters',
  'format',
  'misses',
  'reports',
  'stores',
  'upkeep',
  'usage',
  'values',
]
  test(
    name,
    pytest,
    args: pytest_args + files('test_' + name + '.py'),
    env: cli_env,
    depends: [sekali_command, seed, sekali_top, monitor_link, man_page_targets],
    suite: 'cli',
    timeout: 300,
  )
endforeach
