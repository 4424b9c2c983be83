library_sources += files(
  '../units.c',
  'buffer.c',
  'build.c',
  'content.c',
  'inputs.c',
  'key.c',
  'order.c',
  'parallel.c',
  'sha256.c',
)
