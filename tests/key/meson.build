key_tests = executable(
  'key-tests',
  'test_fields.c',
  'test_files.c',
  'test_units.c',
  dependencies: [sekali_static_dep, criterion],
)
test('key', key_tests, suite: 'key', timeout: 120)
test('key vectors', executable('key-vectors', 'vectors.c', dependencies: sekali_dep), suite: 'key')

# An interpreter without the sanitizer's runtime cannot load a sanitized library.
if get_option('b_sanitize') == 'none'
  test(
    'key encoding',
    pytest,
    args: pytest_args + files('test_encoding.py'),
    env: {'SEKALI_LIBRARY': libsekali.get_shared_lib().full_path()},
    depends: libsekali.get_shared_lib(),
    suite: 'key',
    timeout: 120,
  )
endif
