faults_support = declare_dependency(
  link_with: static_library(
    'faults_support',
    'support/sample.c',
    'support/site.c',
    dependencies: [sekali_static_dep.partial_dependency(includes: true), lmdb],
  ),
  dependencies: [sekali_static_dep, lmdb, threads],
)

# The command, with the stand-ins that make the C library fail.
rigged_command = executable(
  'sekali-rigged',
  'support/interpose.c',
  objects: sekali_command.extract_all_objects(recursive: false),
  dependencies: [
    cli_common_dep,
    sekali_static_dep,
    lmdb,
    dependency('jansson'),
    dependency('libseccomp'),
  ],
)

faults_programs = [sekali_command, rigged_command, libsekali.get_shared_lib()]
faults_env = test_env + {
  'FORMAT_1_STORE': meson.current_source_dir() / 'store-1-full.tar.xz',
  'SEKALI_RIGGED': rigged_command.full_path(),
  'SEKALI_LIBRARY': libsekali.get_shared_lib().full_path(),
}
faults_rig = declare_dependency(
  link_whole: static_library(
    'faults_rig',
    'support/interpose.c',
    'support/rig.c',
    dependencies: [faults_support, criterion],
  ),
  dependencies: [faults_support, criterion],
)

foreach suite, sources : {
  'faults': files(
    'test_anywhere.c',
    'test_damage.c',
    'test_disk.c',
    'test_fuzz.c',
    'test_guard.c',
    'test_import.c',
    'test_limits.c',
    'test_other_lmdb.c',
    'test_peers.c',
    'test_process.c',
    'test_races.c',
    'test_room.c',
    'test_steps.c',
    'test_trust.c',
  ),
  'threads': files('test_threads.c'),
}
  test(
    suite,
    executable('test_' + suite, sources, dependencies: faults_rig),
    args: '--verbose',
    env: faults_env,
    depends: faults_programs,
    suite: suite,
    timeout: 900,
  )
endforeach

torture_parts = static_library(
  'torture_parts',
  'torture/crew.c',
  'torture/driver.c',
  'torture/model.c',
  'torture/worker.c',
  dependencies: faults_support,
)

torture = executable('sekali-torture', link_whole: torture_parts, dependencies: faults_support)
test('torture', torture, suite: 'faults', timeout: 600)

if get_option('b_sanitize') == 'thread'
  test('torture of threads', torture, args: '--corruptions=0', suite: 'threads', timeout: 600)
endif

# name: the function that is replaced, and how the torture must then end
foreach safeguard, mutation : {
  'checksum': [
    'checksum_extend,--wrap=checksum_of_buffers',
    '--expect=wrong-value',
    '--kills=0',
    '--corruptions=20000',
  ],
  'takeover': ['session_is_alive', '--expect=hang', '--kills=10000', '--patience=2'],
}
  test(
    'torture without the ' + safeguard,
    executable(
      'sekali-torture-without-' + safeguard,
      'torture/without_' + safeguard + '.c',
      link_whole: torture_parts,
      link_args: '-Wl,--wrap=' + mutation[0],
      dependencies: faults_support,
    ),
    args: [mutation[1], mutation[2], mutation[3]],
    suite: 'faults',
    timeout: 600,
  )
endforeach
