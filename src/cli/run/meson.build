# All but the entry point, which the tests of records and keys do without.
run_parts = files(
  'child.c',
  'command_key.c',
  'environment.c',
  'io.c',
  'outputs.c',
  'paths.c',
  'pipeline.c',
  'processes.c',
  'program.c',
  'reason.c',
  'record.c',
  'restore.c',
  'signals.c',
  'spool.c',
  'stdin_watch.c',
  'watch/calls.c',
  'watch/executables.c',
  'watch/filter.c',
  'watch/nested.c',
  'watch/network.c',
  'watch/observer.c',
  'watch/watcher.c',
)
run_sources = run_parts + files(
  'compute.c',
  'explain.c',
  'found.c',
  'lookup.c',
  'run.c',
  'settings.c',
)
run_include = include_directories('.')
