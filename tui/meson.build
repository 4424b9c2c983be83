ncurses = dependency('ncursesw')

# All but the terminal, so that tests can drive it without one.
monitor_library = static_library(
  'monitor',
  'canvas.c',
  'columns.c',
  'format.c',
  'input.c',
  'model.c',
  'monitor.c',
  'sample.c',
  'stores.c',
  'view.c',
  'view_common.c',
  'view_findings.c',
  'view_graphs.c',
  'view_meters.c',
  'view_pages.c',
  'view_tables.c',
  'wide.c',
  include_directories: library_include,
  dependencies: [cli_common_dep, ncurses],
)
monitor_dep = declare_dependency(
  link_with: monitor_library,
  include_directories: include_directories('.'),
  dependencies: [cli_common_dep, sekali_dep, ncurses, libm],
)

sekali_top = executable(
  'sekali-top',
  'main.c',
  'session.c',
  'terminal.c',
  dependencies: monitor_dep,
  install: true,
)
