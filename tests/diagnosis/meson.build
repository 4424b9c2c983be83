test(
  'diagnosis',
  executable(
    'test_diagnosis',
    'rig.c',
    'test_damage.c',
    'test_explain.c',
    'test_healthy.c',
    'test_needless.c',
    'test_parts.c',
    'test_rates.c',
    'test_recent.c',
    'test_rules.c',
    'test_store.c',
    dependencies: [sekali_static_dep, criterion, threads, libm],
  ),
  suite: 'diagnosis',
  timeout: 300,
)

test(
  'counter',
  pytest,
  args: pytest_args + files('test_counter.py'),
  env: test_env + {'COUNTER': counter_example.full_path()},
  depends: [counter_example, sekali_command],
  suite: 'diagnosis',
  timeout: 300,
)
