# shellcheck shell=bash
# One environment for every build, so that no target invalidates another's work.

# Sets state_dir, private_postgres and wide_dir, which belong to this checkout and target directory.
locate_state() {
    local target id
    target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
    id=$(cksum <<<"$(pwd -P) $target")
    id=${id%% *}
    state_dir=$target/asql-$id
    if is_root; then
        # The server's user may be unable to reach the checkout.
        private_postgres=/var/tmp/asql-postgres-$id
    else
        private_postgres=$state_dir/postgres
    fi
    export wide_dir=$private_postgres-wide
}

# Installs what is missing, and gives pgrx a home of our own in place of ~/.pgrx.
set_up() {
    require_build_tools
    choose_postgres
    require_rust
    # pgrx formats its bindings.
    require_rust_component rustfmt fmt
    require_cargo_pgrx
    locate_state

    # Cargo keeps each version's bindings apart by this feature, and shares the other crates.
    pg_features=(--no-default-features --features "pg$pg_major")
    local suffix=-$pg_major
    [[ $pg_major != "$default_pg_major" ]] || suffix=
    private_postgres+=$suffix
    export PGRX_HOME=$state_dir/pgrx$suffix
    unset PGRX_PG_CONFIG_PATH
    mkdir -p "$PGRX_HOME"
    # Touching this file regenerates the bindings, which is wanted only when PostgreSQL changes.
    local config
    config=$(printf '# %s\n[configs]\npg%s = "%s"' \
        "$(postgres_identity)" "$pg_major" "$(pg_config_in "$private_postgres")")
    [[ -f $PGRX_HOME/config.toml && $(<"$PGRX_HOME/config.toml") == "$config" ]] ||
        echo "$config" >"$PGRX_HOME/config.toml"
}

# As set_up, then points pgrx and the throwaway clusters at the private copy.
set_up_private() {
    set_up
    provide_postgres "$private_postgres"
    PG_CONFIG=$(pg_config_in "$private_postgres")
    export PG_CONFIG
}

# Runs a cargo-pgrx command on a release build. Cargo tracks this variable but not PGRX_HOME, so
# bindings that a plain cargo run made for another server are never shipped.
pgrx_release() {
    PGRX_PG_CONFIG_PATH=${system_pg_config:-$PG_CONFIG} cargo pgrx "$@"
}

# Builds the extension as users get it, without pg_test, into the private copy.
install_private() {
    case ${PROFILE:-debug} in
    debug) cargo pgrx install "${pg_features[@]}" --pg-config "$PG_CONFIG" ;;
    release) pgrx_release install --release "${pg_features[@]}" --pg-config "$PG_CONFIG" ;;
    *) die "PROFILE must be debug or release, not $PROFILE." ;;
    esac >&2
}
