library_sources += files(
  'buffer.c',
  'checksum.c',
  'describe.c',
  'file_locks.c',
  'guard.c',
  'host.c',
  'parallel.c',
  'units.c',
  'value.c',
)
