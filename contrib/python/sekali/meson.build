python_sources = files(
  '__init__.py',
  '_arrays.py',
  '_async.py',
  '_bytecode.py',
  '_cache.py',
  '_computation.py',
  '_conditions.py',
  '_duckdb.py',
  '_indirect.py',
  '_libraries.py',
  '_local_caches.py',
  '_memoize.py',
  '_native.pyi',
  '_notes.py',
  '_objects.py',
  '_policy.py',
  '_scans.py',
  '_settings.py',
  '_snapshot.py',
  '_sql_clock.py',
  '_sqlite.py',
  '_taps.py',
  '_threads.py',
  '_travel.py',
  '_upstream.py',
  '_values.py',
  'django.py',
  'py.typed',
)

python_package = [
  python.extension_module(
    '_native',
    python_native_sources,
    dependencies: [sekali_static_dep, python_headers, cc.find_library('dl', required: false)],
    # The hooks must reach the C library, even where the program has its own stubs for it.
    c_args: cc.get_supported_arguments('-fplt'),
    gnu_symbol_visibility: 'hidden',
    link_args: '-Wl,--exclude-libs,ALL',
    install: true,
    kwargs: python_install,
  ),
]
foreach source : python_sources
  python_package += import('fs').copyfile(source)
endforeach

if 'install_dir' in python_install
  install_data(python_sources, kwargs: python_install)
else
  python.install_sources(python_sources, kwargs: python_install)
endif
