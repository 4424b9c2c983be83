project(
  'sekali',
  'c',
  version: '0.2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSEKALI_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

subdir('src')
if meson.is_subproject()
  subdir_done()
endif
if get_option('wheel')
  subdir('contrib/python')
  subdir_done()
endif
subdir('src/common')
subdir('src/cli')
subdir('tui')
subdir('contrib')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
