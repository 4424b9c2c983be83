if not is_variable('python_path')
  subdir_done()
endif

raw_bytes = executable('raw_bytes', 'raw_bytes.c', dependencies: sekali_dep)
python_test_env = test_env + {
  'PYTHONPATH': python_path,
  'SEKALI_RAW_BYTES': raw_bytes.full_path(),
}
if is_variable('php_extension') and php_program.found()
  python_test_env += {
    'SEKALI_PHP': php_program.full_path(),
    'SEKALI_PHP_EXTENSION': php_extension.full_path(),
  }
endif

python_tests = [
  'arguments',
  'async',
  'cache',
  'code',
  'counters',
  'django',
  'files',
  'flight',
  'found',
  'interfaces',
  'large',
  'libraries',
  'pipeline',
  'projects',
  'settings',
  'sqlite',
  'tables',
  'threads',
  'upstream',
]
if get_option('b_sanitize').contains('address')
  # The interpreter was not built with the sanitizer, and never frees all that it holds.
  python_test_env += {
    'LD_PRELOAD': run_command(cc.cmd_array(), '-print-file-name=libasan.so', check: true).stdout().strip(),
    'ASAN_OPTIONS': 'detect_leaks=0',
    'UBSAN_OPTIONS': 'halt_on_error=1',
    'PYTHONMALLOC': 'malloc',
  }
else
  python_tests += 'wheel'
endif

foreach name : python_tests
  test(
    name,
    pytest,
    args: pytest_args + files('test_@0@.py'.format(name)),
    env: python_test_env,
    depends: [python_package, raw_bytes],
    suite: 'python',
    timeout: 600,
  )
endforeach
