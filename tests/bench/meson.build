hiredis = dependency('hiredis', required: false)
libmemcached = dependency('libmemcached', required: false)
if hiredis.found() and libmemcached.found()
  executable(
    'driver',
    'driver.c',
    'growth.c',
    'latency.c',
    'peer_local.c',
    'peer_sekali.c',
    'peer_servers.c',
    'space.c',
    'support.c',
    'timing.c',
    'upstream.c',
    dependencies: [sekali_dep, hiredis, libmemcached, lmdb, libcrypto, threads, libm],
  )
endif
