foreach name : ['values', 'flights', 'limit', 'large', 'atomic', 'tags', 'local', 'upkeep']
  program = executable(
    'test_' + name,
    ['test_' + name + '.c', 'support.c'],
    dependencies: [sekali_static_dep, criterion, threads, libm],
    link_args: '-Wl,--wrap=clock_gettime',
  )
  test(name, program, suite: 'core', timeout: 300)
endforeach
