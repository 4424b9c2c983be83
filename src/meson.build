# The page reader knows the file format of LMDB 0.9.
lmdb = dependency('lmdb', version: ['>=0.9.24', '<0.9.70'])
libcrypto = dependency('libcrypto')
xxhash = dependency('libxxhash', version: '>=0.8.0')
threads = dependency('threads')
libm = cc.find_library('m')
library_deps = [lmdb, libcrypto, xxhash, threads, libm]

library_include = include_directories('.')
library_sources = []
subdir('key')
subdir('diagnosis')

# Signal handlers and thread destructors point into the library, so it is never unloaded.
stay_loaded = ['-Wl,-z,nodelete']

libsekali = both_libraries(
  'sekali',
  library_sources,
  dependencies: library_deps,
  gnu_symbol_visibility: 'hidden',
  link_args: stay_loaded,
  version: meson.project_version(),
  soversion: '0',
  install: true,
)
install_headers('sekali.h')
import('pkgconfig').generate(libsekali, description: 'A cache shared by processes, with no server')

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
