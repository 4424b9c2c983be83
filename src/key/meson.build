library_sources += files(
  'build.c',
  'content.c',
  'key.c',
  'order.c',
  'sha256.c',
  'tags.c',
)
