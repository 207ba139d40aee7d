# shellcheck shell=bash
# The PostgreSQL to build for, and a private copy of it that builds can be installed into.
#
# PostgreSQL finds its directories relative to its programs, so a copy with the same layout is a
# complete installation. conda-forge's build does not, and is installed anew in each place.

default_pg_major=$(sed -n 's/^default = \["pg\([0-9]*\)".*/\1/p' Cargo.toml)

is_supported() {
    grep -q "^pg$1 = " Cargo.toml
}

# Sets pg_major and system_pg_config, which is empty for a version that is to come from conda-forge.
choose_postgres() {
    pg_major=${PG:-$default_pg_major}
    system_pg_config=
    is_supported "$pg_major" || die "asql does not support PostgreSQL $pg_major."
    if [[ -n ${PG_CONFIG:-} || $pg_major == "$default_pg_major" || -x /usr/lib/postgresql/$pg_major/bin/postgres ]] ||
        ! have micromamba; then
        require_postgres
    fi
}

# Sets system_pg_config and pg_major, from PG_CONFIG or else PG.
require_postgres() {
    local major=${PG:-$default_pg_major} chosen=${PG_CONFIG:-}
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
        "$conda_advice"
    )
    have "$chosen" || die "$chosen was not found." "${advice[@]}"

    pg_major=$("$chosen" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
    is_supported "$pg_major" || die "$chosen is PostgreSQL $pg_major, which asql does not support." "${advice[@]}"
    [[ ${PG:-$pg_major} == "$pg_major" ]] || die "$chosen is PostgreSQL $pg_major, not $PG." "${advice[@]}"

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
    if [[ -n $system_pg_config ]]; then
        echo "$system_pg_config $(cksum <"$system_pg_config") $("$system_pg_config" --version)"
    else
        echo "conda-forge $pg_major"
    fi
}

# The pg_config of the installation in $1.
pg_config_in() {
    echo "$1${system_pg_config:-/conda/bin/pg_config}"
}

require_own_directory() {
    mkdir "$1" 2>/dev/null || true
    # In a shared directory, someone else could have got there first with programs of their own.
    [[ -d $1 && ! -L $1 && -O $1 ]] ||
        die "$1 could not be created, or belongs to someone else. Remove it and try again."
}

# Makes $1 an installation of its own, unless it is one already.
provide_postgres() {
    local copy=$1
    require_own_directory "$copy"

    # Cleaners of temporary directories take single files, so the stamp alone proves nothing.
    if [[ -f $copy/stamp && $(head -n 1 "$copy/stamp") == "$(postgres_identity)" ]] &&
        tail -n +2 "$copy/stamp" | tr '\n' '\0' | xargs -0 ls -d &>/dev/null; then
        return
    fi

    find "$copy" -mindepth 1 -delete
    if [[ -n $system_pg_config ]]; then copy_postgres "$copy"; else fetch_postgres "$copy/conda"; fi
    local files
    files=$(find "$copy" -type f)
    printf '%s\n' "$(postgres_identity)" "$files" >"$copy/stamp"
}

fetch_postgres() {
    say "installing PostgreSQL $pg_major from conda-forge in $1"
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "postgresql=$pg_major" >&2
    # Its headers were configured against a glibc that still had this one.
    echo '#include <locale.h>' >"$1/include/server/xlocale.h"
}

copy_postgres() {
    local copy=$1 bindir=${system_pg_config%/*}
    say "copying PostgreSQL $pg_major to $copy"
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
}
