datadir = get_option('datadir')
install_data('sekali.bash', rename: 'sekali', install_dir: datadir / 'bash-completion/completions')
install_data('sekali.fish', install_dir: datadir / 'fish/vendor_completions.d')

# Debian's zsh searches site-functions only under /usr/local.
zsh_folder = get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'
install_data('_sekali', install_dir: datadir / 'zsh' / zsh_folder)
