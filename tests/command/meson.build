# A leak checker would take it over from the tracer that it tests.
interrupted = executable(
  'interrupted',
  'interrupted.c',
  dependencies: threads,
  override_options: ['b_sanitize=none'],
)

foreach name : [
  'flight',
  'found',
  'keys',
  'limits',
  'metadata',
  'model',
  'outputs',
  'process',
  'signals',
  'stdin',
  'watch',
]
  test(
    'run-' + name,
    pytest,
    args: pytest_args + files('test_run_@0@.py'.format(name)),
    env: test_env + {'SEKALI_INTERRUPTED': interrupted.full_path()},
    depends: [sekali_command, interrupted],
    suite: 'command',
    timeout: 300,
  )
endforeach

test(
  'run-record',
  executable(
    'test_record',
    'test_record.c',
    objects: sekali_command.extract_objects(run_parts),
    include_directories: run_include,
    dependencies: [criterion, cli_common_dep, sekali_static_dep, dependency('libseccomp')],
  ),
  env: test_env,
  depends: sekali_command,
  suite: 'command',
  timeout: 300,
)

test(
  'quickstart',
  pytest,
  args: pytest_args + files('test_quickstart.py'),
  env: test_env,
  depends: [sekali_command, sekali_top, counter_example],
  suite: 'command',
  timeout: 300,
)
