# ./run builds it against each installation. This only tells the linter how it is compiled.
executable('install-app', 'app.c', dependencies: sekali_dep, build_by_default: false)
