# shellcheck shell=bash
# Rust and cargo-pgrx, at the versions in Cargo.toml. A user's own choice of either is left alone.

rust_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
pgrx_version=$(sed -n 's/^pgrx = [^"]*"=\([^"]*\)".*/\1/p' Cargo.toml)
cargo_bin=${CARGO_HOME:-$HOME/.cargo}/bin
PATH=$PATH:$cargo_bin

rust_is_recent() {
    local found
    found=$(rustc --version 2>/dev/null) || return 1
    found=${found#rustc }
    printf '%s\n' "$rust_version" "${found%% *}" | sort -C -t . -k 1,1n -k 2,2n
}

require_rust() {
    rust_is_recent && return
    # A distribution's older rustc may be hiding rustup's.
    PATH=$cargo_bin:$PATH
    rust_is_recent && return

    if ! have rustup; then
        is_debian || die "Rust $rust_version or later is needed. Install it from https://rustup.rs."
        apt_install ca-certificates curl
        say "installing Rust $rust_version with rustup"
        curl --proto '=https' --tlsv1.2 --silent --show-error --fail https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$rust_version"
    fi
    export RUSTUP_TOOLCHAIN=$rust_version
    hash -r
    rust_is_recent || rustup toolchain install "$rust_version" --profile minimal
}

# Takes a rustup component, and the cargo subcommand that it provides.
require_rust_component() {
    cargo "$2" --version &>/dev/null && return
    have rustup || die "cargo $2 is missing. Install $1 from where your Rust came."
    rustup component add "$1"
}

pgrx_matches() {
    [[ $(cargo pgrx --version 2>/dev/null) == "cargo-pgrx $pgrx_version" ]]
}

require_cargo_pgrx() {
    pgrx_matches && return
    local install=(cargo install --locked cargo-pgrx --version "$pgrx_version")
    if have cargo-pgrx; then
        # Another version, which the user's other extensions depend on.
        local root=${XDG_CACHE_HOME:-$HOME/.cache}/asql/cargo-pgrx-$pgrx_version
        PATH=$root/bin:$PATH
        pgrx_matches && return
        install+=(--root "$root")
    fi
    say "installing cargo-pgrx $pgrx_version"
    env -u CARGO_TARGET_DIR "${install[@]}"
}
