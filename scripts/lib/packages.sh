# shellcheck shell=bash
# System packages: installed on Debian, named elsewhere.

conda_advice="With micromamba on PATH, tests and packages take PostgreSQL 16 and later from conda-forge."

is_debian() {
    [[ -f /etc/debian_version ]] && have apt-get
}

# Installs those of the given Debian packages that are missing.
apt_install() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local install=(apt-get install --yes --quiet --no-install-recommends "${missing[@]}")
    is_root || have sudo ||
        die "packages are missing, and there is no sudo. As root, run:" \
            "apt-get update && ${install[*]}"

    say "installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all we need.
    as_root apt-get update --quiet || true
    for package in "${missing[@]}"; do
        if [[ $package == postgresql-* ]] && ! apt-cache show "$package" 2>/dev/null | grep '^Version' >/dev/null; then
            die "apt has no $package. Add the PostgreSQL project's repository, and try again:" \
                "sudo apt-get install postgresql-common" \
                "sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh" \
                "$conda_advice"
        fi
    done
    as_root env DEBIAN_FRONTEND=noninteractive "${install[@]}"
}

# Makes sure of programs whose packages have the same names.
require_packages() {
    local program
    for program; do
        if have "$program"; then
            continue
        elif is_debian; then
            apt_install "$program"
        else
            die "$program is missing. Install the package of that name."
        fi
    done
}

# A mail server that we did not write, for the server tests.
require_mail_server() {
    if is_debian; then
        apt_install python3-aiosmtpd
    elif ! /usr/bin/python3 -c 'import aiosmtpd' 2>/dev/null; then
        die "aiosmtpd is missing. Install it for /usr/bin/python3."
    fi
}

# What pgrx and cargo-pgrx need in order to compile.
require_build_tools() {
    if is_debian; then
        apt_install gcc libc6-dev libclang-dev libssl-dev make pkg-config
    elif ! have cc || ! have clang || ! have pkg-config || ! pkg-config --exists openssl; then
        die "a C compiler, clang with libclang, pkg-config and OpenSSL's headers are needed:" \
            "Fedora, RHEL: sudo dnf install gcc clang clang-devel pkgconf-pkg-config openssl-devel" \
            "Arch:         sudo pacman -S base-devel clang openssl" \
            "macOS:        xcode-select --install; brew install pkgconf openssl"
    fi
}
