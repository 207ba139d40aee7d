# shellcheck shell=bash
# The PostgreSQL to build for, and a private copy of it that builds can be installed into.
#
# PostgreSQL finds its directories relative to its programs, so a copy with the same layout is a
# complete installation.

default_pg_major=$(sed -n 's/^default = \["pg\([0-9]*\)".*/\1/p' Cargo.toml)

# Sets system_pg_config and pg_major.
require_postgres() {
    local major=$default_pg_major chosen=${PG_CONFIG:-}
    if [[ -z $chosen ]] && is_debian; then
        apt_install "postgresql-$major" "postgresql-server-dev-$major"
        chosen=/usr/lib/postgresql/$major/bin/pg_config
    fi
    chosen=${chosen:-pg_config}
    local advice=(
        "Install PostgreSQL $major with its headers, and pass PG_CONFIG=/path/to/pg_config:"
        "Debian, Ubuntu: sudo apt-get install postgresql-$major postgresql-server-dev-$major"
        "Fedora, RHEL:   sudo dnf install postgresql$major-server postgresql$major-devel (PGDG)"
        "macOS:          brew install postgresql@$major"
    )
    have "$chosen" || die "$chosen was not found." "${advice[@]}"

    pg_major=$("$chosen" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
    grep -q "^pg$pg_major = " Cargo.toml ||
        die "$chosen is PostgreSQL $pg_major, which asql does not support." "${advice[@]}"

    # The one beside the server, since Debian's /usr/bin/pg_config is only a wrapper.
    local bindir
    bindir=$("$chosen" --bindir)
    system_pg_config=$bindir/pg_config
    if is_debian && [[ $bindir == /usr/lib/postgresql/* ]]; then
        apt_install "postgresql-$pg_major" "postgresql-server-dev-$pg_major"
    fi
    [[ -x $bindir/postgres && -f $("$chosen" --includedir-server)/postgres.h ]] ||
        die "$chosen has no server, or no server headers." "${advice[@]}"
}

# Changes whenever the installation does.
postgres_identity() {
    echo "$system_pg_config $(cksum <"$system_pg_config") $("$system_pg_config" --version)"
}

# Makes $1 a copy of the installation, unless it is one already.
copy_postgres() {
    local copy=$1
    mkdir "$copy" 2>/dev/null || true
    # In a shared directory, someone else could have got there first with programs of their own.
    [[ -d $copy && ! -L $copy && -O $copy ]] ||
        die "$copy could not be created, or belongs to someone else. Remove it and try again."

    local bindir=${system_pg_config%/*}
    # Cleaners of temporary directories take single files, so the stamp alone proves nothing.
    if [[ -f $copy/stamp && $(head -n 1 "$copy/stamp") == "$(postgres_identity)" ]] &&
        tail -n +2 "$copy/stamp" | tr '\n' '\0' | xargs -0 ls -d &>/dev/null; then
        return
    fi

    say "copying PostgreSQL $pg_major to $copy"
    find "$copy" -mindepth 1 -delete
    mkdir -p "$copy$bindir"
    # By name, since bindir may be /usr/bin. Links are followed so that none leads back out.
    cp -L "$bindir"/{postgres,psql,pgbench,pg_*,initdb,{create,drop}{db,user},{vacuum,reindex}db} "$copy$bindir"
    local option dir
    for option in --pkglibdir --sharedir; do
        dir=$("$system_pg_config" "$option")
        mkdir -p "$copy$dir"
        cp -RL "$dir/." "$copy$dir"
        [[ $("$copy$system_pg_config" "$option") -ef $copy$dir ]] ||
            die "$system_pg_config belongs to a PostgreSQL that cannot be relocated." \
                "Pass another PG_CONFIG, such as that of a build from source."
    done
    find "$copy" -mindepth 1 -type f -name 'asql[.-]*' -delete
    # These are only read.
    for option in --includedir --includedir-server --libdir; do
        dir=$("$system_pg_config" "$option")
        if [[ ! -e $copy$dir ]]; then
            mkdir -p "$(dirname "$copy$dir")"
            ln -s "$dir" "$copy$dir"
        fi
    done
    local files
    files=$(find "$copy" -type f)
    printf '%s\n' "$(postgres_identity)" "$files" >"$copy/stamp"
}
