test(
  'inputs',
  executable('test_inputs', 'test_inputs.c', dependencies: [criterion, sekali_static_dep, threads]),
  suite: 'inputs',
  timeout: 300,
)
