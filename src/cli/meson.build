subdir('run')

# Loading shared libraries would take longer than all the rest of a `sekali run` hit.
# The sanitizers' runtimes cannot be linked statically.
link_statically = get_option('static_command') and get_option('b_sanitize') == 'none'

if link_statically
  # The library's objects, because its archive would bring its shared dependencies along.
  command_objects = libsekali.get_static_lib().extract_all_objects(recursive: true)
  command_deps = [threads, declare_dependency(link_args: ['-static', '-lm'])]
  foreach name : ['lmdb', 'libcrypto', 'libxxhash', 'hiredis', 'jansson', 'libseccomp']
    command_deps += dependency(name, static: true)
  endforeach
else
  command_objects = []
  command_deps = [sekali_static_dep, dependency('jansson'), dependency('libseccomp')]
endif

sekali_command = executable(
  'sekali',
  'all_stores.c',
  'clear.c',
  'complete.c',
  'counters.c',
  'doctor.c',
  'json.c',
  'key_operands.c',
  'listed_key.c',
  'ls.c',
  'main.c',
  'outcome.c',
  'prune.c',
  'resize.c',
  'stats.c',
  'stats_misses.c',
  'stats_prometheus.c',
  'stats_text.c',
  'stores.c',
  'subcommand_table.c',
  'top.c',
  'values.c',
  run_sources,
  objects: command_objects,
  include_directories: [library_include, run_include],
  dependencies: [cli_common_dep, command_deps],
  install: true,
)

# The command looks for the monitor beside itself, as it is once installed.
monitor_link = custom_target(
  'monitor-link',
  output: 'sekali-top',
  command: ['ln', '-sfn', '../../tui/sekali-top', '@OUTPUT@'],
  build_by_default: true,
)
