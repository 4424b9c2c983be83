counter_example = executable('counter', 'counter.c', dependencies: sekali_dep)
