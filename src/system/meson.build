library_sources += files(
  'buffer.c',
  'checksum.c',
  'describe.c',
  'file_locks.c',
  'guard.c',
  'host.c',
  'parallel.c',
  'huge_pages.c',
  'shell_word.c',
  'units.c',
  'value.c',
)
