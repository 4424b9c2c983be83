script_text = import('fs').read('script.lua').replace('\\', '\\\\').replace('"', '\\"')
configure_file(
  output: 'script.h',
  configuration: {'UPSTREAM_SCRIPT': '"' + script_text.replace('\n', '\\n') + '"'},
)

library_sources += files(
  'address.c',
  'changes.c',
  'entry.c',
  'events.c',
  'link.c',
  'lookups.c',
  'record.c',
  'resolve.c',
  'server.c',
)
