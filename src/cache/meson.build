library_sources += files(
  'digest_memory.c',
  'handle.c',
  'lookup.c',
  'put.c',
  'tags.c',
  'used.c',
  'variants.c',
  'wide_keys.c',
)
