library_sources += files(
  'choose.c',
  'shrink.c',
)
