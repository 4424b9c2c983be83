subdir('run')

# Loading shared libraries would take longer than all the rest of a `sekali run` hit.
# The sanitizers' runtimes cannot be linked statically.
link_statically = get_option('static_command') and get_option('b_sanitize') == 'none'

shared_deps = [sekali_static_dep, dependency('jansson'), dependency('libseccomp')]
if link_statically
  hand_over = static_library(
    'hand-over',
    'hand_over.c',
    upstream_static_stubs,
    c_args: '-DDYNAMIC_COMMAND="sekali-dynamic"',
    include_directories: library_include,
  )
  command_objects = hand_over.extract_all_objects(recursive: false)
  # The archive goes by its path, because as a target it would bring its shared dependencies along.
  command_deps = [
    threads,
    declare_dependency(link_args: ['-static', library_archive.full_path(), '-lm']),
  ]
  foreach name : ['lmdb', 'libcrypto', 'libxxhash', 'hiredis', 'jansson', 'libseccomp']
    command_deps += dependency(name, static: true)
  endforeach
else
  command_objects = []
  command_deps = shared_deps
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
  link_depends: library_archive,
  include_directories: [library_include, run_include],
  dependencies: [cli_common_dep, command_deps],
  install: true,
)

# For an upstream that needs TLS or a name lookup. hand_over.c has the reason.
dynamic_command = []
if link_statically
  dynamic_command = executable(
    'sekali-dynamic',
    objects: sekali_command.extract_all_objects(recursive: false),
    dependencies: [cli_common_dep, shared_deps],
    install: true,
  )
endif

# The command looks for the monitor beside itself, as it is once installed.
monitor_link = custom_target(
  'monitor-link',
  output: 'sekali-top',
  command: ['ln', '-sfn', '../../tui/sekali-top', '@OUTPUT@'],
  build_by_default: true,
)
