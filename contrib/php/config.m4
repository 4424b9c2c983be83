dnl Builds the extension with phpize, against an installed libsekali.
PHP_ARG_ENABLE([sekali], [whether to enable sekali],
  [AS_HELP_STRING([--enable-sekali], [Enable the sekali cache])], [yes])

if test "$PHP_SEKALI" != "no"; then
  PKG_CHECK_MODULES([SEKALI], [sekali])
  PHP_EVAL_INCLINE([$SEKALI_CFLAGS])
  PHP_EVAL_LIBLINE([$SEKALI_LIBS], [SEKALI_SHARED_LIBADD])
  PHP_SUBST([SEKALI_SHARED_LIBADD])
  sekali_version=$($PKG_CONFIG --modversion sekali)
  PHP_NEW_EXTENSION([sekali],
    [alias.c arguments.c cache.c computations.c fetch.c fields.c kept.c log.c \
     lossless.c module.c reads.c refresh.c stores.c values.c writes.c],
    [$ext_shared], [],
    [-D_GNU_SOURCE -DZEND_ENABLE_STATIC_TSRMLS_CACHE=1 -DSEKALI_VERSION='\"$sekali_version\"' -fvisibility=hidden])
fi
