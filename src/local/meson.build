library_sources += files(
  'copies.c',
  'table.c',
)
