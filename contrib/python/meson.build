# With no name, this is the `python` of a machine file, or else the one that runs Meson.
python = import('python').find_installation(required: get_option('python'), pure: false)
if not python.found()
  subdir_done()
endif
python_headers = python.dependency(required: get_option('python'), include_type: 'system')
if not get_option('python').require(
  python_headers.found()
  and cc.has_header('Python.h', dependencies: python_headers)
  and python.language_version().version_compare('>=3.11')
  and not meson.is_cross_build(),
  error_message: 'the module needs Python 3.11 or later with its headers, and a native build',
).allowed()
  subdir_done()
endif

# Under /usr/local, Meson's own choice is a directory that Debian's Python does not search.
python_install = {'subdir': 'sekali'}
if not get_option('wheel') and get_option('python.platlibdir') == ''
  foreach searched : run_command(
    python,
    '-c', 'import site; print(*site.getsitepackages(), site.getusersitepackages(), sep="\\n")',
    check: true,
  ).stdout().strip().split('\n')
    if searched.startswith(get_option('prefix') / 'lib')
      python_install = {'install_dir': searched / 'sekali'}
      break
    endif
  endforeach
endif

python_native_sources = files(
  'native/arguments.c',
  'native/call_key.c',
  'native/counters.c',
  'native/encoder.c',
  'native/fields.c',
  'native/guards.c',
  'native/hooks.c',
  'native/interpose.c',
  'native/kept.c',
  'native/lookup.c',
  'native/memoized.c',
  'native/module.c',
  'native/observe.c',
  'native/probes.c',
  'native/reports.c',
  'native/request.c',
  'native/store.c',
  'native/tap.c',
  'native/values.c',
  'native/warnings.c',
  'native/watch.c',
)
subdir('sekali')

# With this on PYTHONPATH, `import sekali` works in the build tree.
python_path = meson.current_build_dir()
