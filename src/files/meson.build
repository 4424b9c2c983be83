library_sources += files(
  'exclude.c',
  'fields.c',
  'memo.c',
  'pattern.c',
  'read.c',
  'scan.c',
)
