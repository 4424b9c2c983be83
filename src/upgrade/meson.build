library_sources += files(
  'format1.c',
)
