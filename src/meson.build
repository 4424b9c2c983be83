# The page reader knows the file format of LMDB 0.9.
lmdb = dependency('lmdb', version: ['>=0.9.24', '<0.9.70'])
libcrypto = dependency('libcrypto')
xxhash = dependency('libxxhash', version: '>=0.8.0')
threads = dependency('threads')
libm = cc.find_library('m')
library_deps = [lmdb, libcrypto, xxhash, threads, libm]

library_include = include_directories('.')
library_sources = files(
  'describe.c',
  'digest_memory.c',
  'entries/evict.c',
  'entries/format.c',
  'entries/read.c',
  'entries/remove.c',
  'entries/repack.c',
  'entries/write.c',
  'fetch.c',
  'flight.c',
  'handle.c',
  'lookup.c',
  'put.c',
  'stats.c',
  'store/copy.c',
  'store/counters.c',
  'store/files.c',
  'store/gate.c',
  'store/index.c',
  'store/location.c',
  'store/markers.c',
  'store/memory.c',
  'store/pages.c',
  'store/session.c',
  'store/store.c',
  'store/txn.c',
  'store/writer.c',
  'system/checksum.c',
  'system/guard.c',
  'system/host.c',
  'upkeep/choose.c',
  'upkeep/phases.c',
  'upkeep/shrink.c',
  'value.c',
)
subdir('key')
subdir('diagnosis')

wide_checksum = []
if host_machine.cpu_family() == 'x86_64'
  wide_checksum = static_library(
    'checksum_avx2',
    'system/checksum_avx2.c',
    c_args: '-mavx2',
    dependencies: xxhash,
    gnu_symbol_visibility: 'hidden',
  )
endif

# Signal handlers and thread destructors point into the library, so it is never unloaded.
stay_loaded = ['-Wl,-z,nodelete']

libsekali = both_libraries(
  'sekali',
  library_sources,
  dependencies: library_deps,
  gnu_symbol_visibility: 'hidden',
  link_whole: wide_checksum,
  link_args: stay_loaded,
  version: meson.project_version(),
  soversion: '0',
  install: not get_option('wheel'),
)
if not get_option('wheel')
  install_headers('sekali.h')
  import('pkgconfig').generate(libsekali, description: 'A cache shared by processes, with no server')
endif

sekali_dep = declare_dependency(
  link_with: libsekali.get_shared_lib(),
  include_directories: library_include,
)
sekali_static_dep = declare_dependency(
  link_with: libsekali.get_static_lib(),
  link_args: stay_loaded,
  include_directories: library_include,
)
meson.override_dependency('sekali', sekali_dep)
