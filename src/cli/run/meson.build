# All but the entry point, which the tests of records and keys do without.
run_parts = files(
  'child.c',
  'command_key.c',
  'io.c',
  'outputs.c',
  'paths.c',
  'pipeline.c',
  'program.c',
  'reason.c',
  'record.c',
  'restore.c',
  'signals.c',
  'spool.c',
  'stdin_watch.c',
)
run_sources = run_parts + files('compute.c', 'lookup.c', 'run.c', 'settings.c')
run_include = include_directories('.')
