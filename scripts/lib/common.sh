# shellcheck shell=bash
# What every script starts with. Sourcing it moves to the top of the checkout and installs nothing.

set -euo pipefail
# As root, the server runs as another user, who must be able to read what we install.
umask 022
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() {
    printf '==> %s\n' "$*" >&2
}

# Prints each argument as a line, and exits.
die() {
    printf 'error: %s\n' "$1" >&2
    shift
    if (($#)); then printf '  %s\n' "$@" >&2; fi
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

is_root() {
    ((EUID == 0))
}

as_root() {
    if is_root; then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "this step needs root, and there is no sudo. As root, run:" "$*"
    fi
}

source scripts/lib/packages.sh
source scripts/lib/rust.sh
source scripts/lib/postgres.sh
source scripts/lib/build.sh
source scripts/lib/stage.sh
