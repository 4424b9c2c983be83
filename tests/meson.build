criterion = dependency('criterion')

# Debian's interpreter, which is the one that sees Debian's pytest and pandas.
pytest = find_program('/usr/bin/python3')
pytest_args = ['-B', '-m', 'pytest', '-q', '-rs', '-p', 'no:cacheprovider']
test_env = {}
if is_variable('sekali_command')
  test_env += {'SEKALI': sekali_command.full_path()}
endif

subdir('key')
subdir('diagnosis')
subdir('core')
subdir('inputs')
subdir('faults')
subdir('cli')
subdir('command')
subdir('upstream')
subdir('tui')
subdir('python')
subdir('php')
subdir('install')
subdir('bench')
