fs = import('fs')
script_text = fs.read('script.lua').replace('\\', '\\\\').replace('"', '\\"')
configure_file(
  output: 'script_text.h',
  configuration: {
    'SCRIPT_TEXT': '"' + script_text.replace('\n', '\\n') + '"',
    'SCRIPT_SHA1': '"' + fs.hash('script.lua', 'sha1') + '"',
  },
)

library_sources += files(
  'address.c',
  'changes.c',
  'entry.c',
  'events.c',
  'leases.c',
  'link.c',
  'lookups.c',
  'open.c',
  'record.c',
  'request.c',
  'resolve.c',
  'settings.c',
  'socket.c',
  'tls.c',
)

upstream_static_stubs = files('static_stubs.c')
