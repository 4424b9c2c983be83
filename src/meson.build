lmdb = dependency('lmdb', version: '>=0.9.24')
libcrypto = dependency('libcrypto')
libssl = dependency('libssl', version: '>=1.1.1')
xxhash = dependency('libxxhash', version: '>=0.8.0')
hiredis = dependency('hiredis', version: '>=0.14')
threads = dependency('threads')
libm = cc.find_library('m')
library_deps = [lmdb, libssl, libcrypto, xxhash, hiredis, threads, libm]

library_include = include_directories('.')
library_sources = []

# The layers, from the lowest up. None depends on a later one.
subdir('system')
subdir('key')
subdir('files')
subdir('inputs')
subdir('diagnosis')
subdir('store')
subdir('entries')
subdir('upgrade')
subdir('upkeep')
subdir('local')
subdir('cache')
subdir('upstream')
subdir('api')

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

# Never installed: the tests reach the library's insides through it.
library_archive = static_library(
  'sekali-internal',
  library_sources,
  dependencies: library_deps,
  gnu_symbol_visibility: 'hidden',
  link_whole: wide_checksum,
)

# Hidden symbols stay global in an archive, where they would clash with an application's. So the
# installed libraries are made of one object, in which they are local.
prelink_args = ['-r', '-nostdlib', '-Wl,--force-group-allocation']
if get_option('b_lto')
  prelink_args += cc.get_id() == 'gcc' ? ['-flto', '-flinker-output=nolto-rel'] : ['-flto']
endif
prelinked = custom_target(
  input: library_archive,
  output: 'prelinked.o',
  command: [cc.cmd_array(), prelink_args, '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
)
objcopy = run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: true).stdout().strip()
library_object = custom_target(
  input: prelinked,
  output: 'sekali.o',
  command: [objcopy, '--localize-hidden', '@INPUT@', '@OUTPUT@'],
)

# Signal handlers and thread destructors point into the library, so it is never unloaded.
stay_loaded = ['-Wl,-z,nodelete']

libsekali = both_libraries(
  'sekali',
  library_object,
  dependencies: library_deps,
  link_args: [stay_loaded, '-Wl,--version-script=' + meson.current_source_dir() / 'api/sekali.map'],
  link_depends: 'api/sekali.map',
  link_language: 'c',
  version: meson.project_version(),
  soversion: '0',
  install: not get_option('wheel'),
)
if not get_option('wheel')
  install_headers('sekali.h')
  import('pkgconfig').generate(
    libsekali,
    description: 'A cache shared by processes, with no server',
    libraries_private: stay_loaded,
  )
endif

# Outside /usr the loader may not know the library's folder, so programs look there themselves.
library_rpath = []
if get_option('prefix') != '/usr'
  to_prefix = '$ORIGIN'
  foreach folder : get_option('bindir').split('/')
    to_prefix = to_prefix / '..'
  endforeach
  if get_option('bindir').startswith('/')
    to_prefix = get_option('prefix')
  endif
  library_rpath = ['-Wl,-rpath,' + to_prefix / get_option('libdir')]
endif

sekali_dep = declare_dependency(
  link_with: libsekali.get_shared_lib(),
  link_args: library_rpath,
  include_directories: library_include,
)
sekali_static_dep = declare_dependency(
  link_with: library_archive,
  link_args: stay_loaded,
  include_directories: library_include,
)

# A project that includes this one sees a copy of sekali.h, and none of the headers beside it.
if meson.is_subproject()
  configure_file(input: 'sekali.h', output: 'sekali.h', copy: true)
  foreach static : [false, true]
    meson.override_dependency(
      'sekali',
      declare_dependency(
        compile_args: '-I' + meson.current_build_dir(),
        link_with: static ? libsekali.get_static_lib() : libsekali.get_shared_lib(),
        link_args: static ? stay_loaded : [],
      ),
      static: static,
    )
  endforeach
endif
