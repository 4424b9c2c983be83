# Not libdir: systemd does not search lib64 or the multiarch folders.
unit_folder = 'lib/systemd/system'

configure_file(
  input: 'sekali-prune.service.in',
  output: 'sekali-prune.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: unit_folder,
)
install_data('sekali-prune.timer', install_dir: unit_folder)
