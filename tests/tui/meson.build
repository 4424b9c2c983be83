test(
  'model',
  executable(
    'test_monitor',
    'samples.c',
    'test_input.c',
    'test_model.c',
    'test_view.c',
    dependencies: [criterion, monitor_dep],
  ),
  suite: 'tui',
  timeout: 120,
)

monitor_traffic = executable('traffic', 'traffic.c', dependencies: sekali_dep)
test(
  'screens',
  pytest,
  args: pytest_args + files('test_screens.py', 'test_terminal.py'),
  env: test_env + {'SEKALI_TRAFFIC': monitor_traffic.full_path()},
  depends: [sekali_command, sekali_top, monitor_link, monitor_traffic],
  suite: 'tui',
  timeout: 300,
)
