python_sources = files(
  '__init__.py',
  '_arrays.py',
  '_bytecode.py',
  '_cache.py',
  '_libraries.py',
  '_memoize.py',
  '_native.pyi',
  '_objects.py',
  '_policy.py',
  '_snapshot.py',
  'py.typed',
)

python_package = [
  python.extension_module(
    '_native',
    python_native_sources,
    dependencies: [sekali_static_dep, python_headers],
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
