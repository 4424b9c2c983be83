library_sources += files(
  'check.c',
  'digests.c',
  'facts.c',
  'inherit.c',
  'items.c',
  'list.c',
  'manifest.c',
  'patterns.c',
  'report.c',
  'seal.c',
  'system_paths.c',
)
