# shellcheck shell=bash
# What the ways of installing share. Each starts in an empty directory, with the repository in
# $SOURCE and a directory for stores in $STORES. Results go to descriptor 3.
set -euo pipefail

here=$SOURCE/tests/install
NOBODY=65534

# Runs a command, which must succeed, as one test.
check() {
    echo "== $*"
    SEKALI_STORE=$(mktemp -d -p "$STORES")/store "$@"
    echo "passed 1" >&3
}

skip() {
    echo "skipped: install/$(basename "$0"): $1" >&3
}

# Installs packages into a directory, unless it exists. Without micromamba, the way is skipped.
from_conda_forge() {
    local micromamba
    if ! micromamba=$(PATH=$CALLERS_PATH command -v micromamba); then
        skip "it needs micromamba"
        exit
    fi
    [ -d "$1" ] || "$micromamba" create -q -y -c conda-forge -p "$@"
}

same() {
    diff <(echo "$1") <(echo "$2")
}

is_root() {
    [ "$(id -u)" = 0 ]
}

can_mount() {
    is_root && unshare --mount true
}

# Runs a command as an ordinary user, to whom root first gives the directories of this way.
as_user() {
    if is_root; then
        chown -R "$NOBODY:$NOBODY" "$HOME" "$STORES"
        git config --global safe.directory '*'
        setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups "$@"
    else
        "$@"
    fi
}

# Unless this is an ordinary user already, starts the script again as one.
leave_root() {
    if is_root; then
        as_user "$0"
        exit
    fi
}

# Uses an installation that the system does not search, given its prefix and library directory.
use_prefix() {
    echo "extension=$(find "$1" -name sekali.so)" >sekali.ini
    PATH=$1/bin:$PATH PKG_CONFIG_PATH=$2/pkgconfig LD_LIBRARY_PATH=$2 PHP_INI_SCAN_DIR=:$PWD \
        PYTHONPATH=$(find "$1" -name '*-packages') "$here/use" "$1"
}
