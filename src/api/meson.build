library_sources += files(
  'atomic.c',
  'clear.c',
  'fetch.c',
  'flight.c',
  'get.c',
  'open.c',
  'prune.c',
  'put.c',
  'recall.c',
  'stats.c',
  'stores.c',
)
