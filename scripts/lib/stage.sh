# shellcheck shell=bash
# What is shipped, laid out as in the tarball.

asql_version=$(sed -n '/^version = /{s/.*"\(.*\)"/\1/p;q}' Cargo.toml)
export asql_version

# Builds the extension and the asql program into $1, optimized unless PROFILE is debug.
stage() {
    local staged=$1 profile=${PROFILE:-release} built=$state_dir/built
    rm -rf "$staged" "$built"
    local options=(package "${pg_features[@]}" --pg-config "$PG_CONFIG" --out-dir "$built")
    case $profile in
    debug) cargo pgrx "${options[@]}" --debug && cargo build --package asql-cli ;;
    release) pgrx_release "${options[@]}" && cargo build --release --locked --package asql-cli ;;
    *) die "PROFILE must be debug or release, not $profile." ;;
    esac >&2 || die "the build failed."

    mkdir -p "$staged"/{bin,lib,extension}
    cp "${state_dir%/*}/$profile/asql" "$staged/bin"
    cp "$built$("$PG_CONFIG" --pkglibdir)"/asql* "$staged/lib"
    cp "$built$("$PG_CONFIG" --sharedir)"/extension/asql* "$staged/extension"
    cp README.md CHANGELOG.md "$staged"
    sed "s/@MAJOR@/$pg_major/" scripts/install-files >"$staged/install"
    chmod 755 "$staged/install"
    rm -rf "$built"
}
