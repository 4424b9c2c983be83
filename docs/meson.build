# Each man page: its summary, then the pages of the manual that it is made of.
man_pages = {
  'sekali.1': ['a cache that processes share, with no server', 'command.md', 'run.md', 'inputs.md'],
  'sekali-top.1': ['watch a sekali store live', 'monitor.md'],
  'sekali.3': ['the C library of the sekali cache', 'c.md'],
}

manual_folder = get_option('prefix') / get_option('datadir') / 'doc/sekali'

man_page_targets = []
if find_program('lowdown', required: get_option('man')).found()
  foreach name, contents : man_pages
    sources = []
    foreach index : range(1, contents.length())
      sources += contents[index]
    endforeach
    man_page_targets += custom_target(
      name,
      input: sources,
      output: name,
      command: [
        find_program('man-page'),
        name,
        meson.project_version(),
        contents[0],
        manual_folder,
        '@INPUT@',
      ],
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + name.split('.')[1],
    )
  endforeach
endif

# The man pages refer to the other pages.
install_subdir(
  '.',
  exclude_files: ['meson.build', 'man-page'],
  install_dir: manual_folder,
)
