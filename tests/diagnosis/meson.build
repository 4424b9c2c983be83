test(
  'diagnosis',
  executable(
    'test_diagnosis',
    'rig.c',
    'test_damage.c',
    'test_explain.c',
    'test_healthy.c',
    'test_needless.c',
    'test_rules.c',
    dependencies: [sekali_static_dep, criterion, threads, libm],
  ),
  suite: 'diagnosis',
  timeout: 300,
)
