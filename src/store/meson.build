library_sources += files(
  'counters.c',
  'environment.c',
  'files.c',
  'gate.c',
  'index.c',
  'location.c',
  'log.c',
  'log_files.c',
  'log_read.c',
  'markers.c',
  'session.c',
  'store.c',
)
