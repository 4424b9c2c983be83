library_sources += files(
  'clean.c',
  'cutoffs.c',
  'head.c',
  'namespaces.c',
  'read.c',
  'remove.c',
  'room.c',
  'update.c',
  'value_files.c',
  'worth.c',
  'write.c',
)
