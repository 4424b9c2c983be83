# What the command and the monitor share. Each links it with its own choice of libsekali.
cli_common_dep = declare_dependency(
  link_with: static_library(
    'cli-common',
    'escape.c',
    'help.c',
    'message.c',
    'options.c',
    'owner.c',
    'progress.c',
    'spelling.c',
    'store_name.c',
    'survey.c',
    'top_options.c',
    include_directories: library_include,
  ),
  include_directories: include_directories('.'),
)
