#!/usr/bin/env bash
# Makes every package of a release from one binary for this machine: a .deb, a Python wheel, and an archive that
# serves both `cargo binstall` and the container's launcher. Needs dpkg-dev, binutils and Python's `wheel`.
#
# Usage: build.sh DIRECTORY [BINARY]    Without a binary, the static one is built.
set -euo pipefail
umask 022

root=$(realpath "$(dirname "$0")/..")
output=$(realpath -m "${1:?name the directory for the packages}")
given=${2:-$(cd "$root" && realpath "$(bash .ci/build-static.sh)")}
mkdir -p "$output"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

binary=$work/offshoot
strip -o "$binary" "$given"
version=$("$binary" --version)
version=${version#offshoot }
machine=$(uname -m)
summary=$(sed -n 's/^description = "\(.*\)"/\1/p' "$root/crates/offshoot/Cargo.toml")

is_static() {
    [[ $(readelf --program-headers "$binary") != *INTERP* ]]
}

make_deb() {
    local top=$work/debian/offshoot depends='ca-certificates, git'
    local share=$top/usr/share
    install -D "$binary" "$top/usr/bin/offshoot"
    install -D -m 644 "$root/LICENSE" "$share/doc/offshoot/copyright"
    install -D -m 644 -t "$share/offshoot" "$root/crates/sandbox/src/overlay/usr.bin.offshoot"
    "$binary" completions bash | install -D -m 644 /dev/stdin "$share/bash-completion/completions/offshoot"
    "$binary" completions zsh | install -D -m 644 /dev/stdin "$share/zsh/vendor-completions/_offshoot"
    "$binary" completions fish | install -D -m 644 /dev/stdin "$share/fish/vendor_completions.d/offshoot.fish"
    "$binary" man --output "$share/man/man1"
    gzip -9n "$share"/man/man1/*

    install -D -t "$top/DEBIAN" "$root"/packaging/debian/post{inst,rm}
    install -m 644 -t "$top/DEBIAN" "$root/packaging/debian/triggers"
    if ! is_static; then
        # dpkg-shlibdeps insists on a source package's control file.
        touch "$work/debian/control"
        depends+=", $(cd "$work" && dpkg-shlibdeps -O "$top/usr/bin/offshoot" | sed 's/^shlibs:Depends=//')"
    fi
    cat >"$top/DEBIAN/control" <<CONTROL
Package: offshoot
Version: ${version/-/\~}
Architecture: $(dpkg --print-architecture)
Maintainer: The Offshoot authors
Installed-Size: $(du -sk "$top/usr" | cut -f1)
Depends: $depends
Section: devel
Priority: optional
Description: $summary
CONTROL
    # Debian 11 cannot read zstd, which is the default on Ubuntu.
    DPKG_DEB_COMPRESSOR_TYPE=${DPKG_DEB_COMPRESSOR_TYPE:-xz} dpkg-deb --root-owner-group --build "$top" "$output"
}

# The binary is one of the wheel's scripts, so installers put it on PATH as it is and no Python runs with it.
make_wheel() {
    local top=$work/wheel platforms=("linux_$machine") python_version=${version//-/}
    local info=$top/offshoot-$python_version.dist-info
    if is_static; then platforms=("manylinux_2_17_$machine" "musllinux_1_1_$machine"); fi
    install -D -t "$top/offshoot-$python_version.data/scripts" "$binary"
    install -D -m 644 -t "$info" "$root/LICENSE"
    printf '%s\n' 'Metadata-Version: 2.1' 'Name: offshoot' "Version: $python_version" "Summary: $summary" 'License: MIT' >"$info/METADATA"
    printf '%s\n' 'Wheel-Version: 1.0' 'Generator: offshoot' 'Root-Is-Purelib: false' "${platforms[@]/#/Tag: py3-none-}" >"$info/WHEEL"
    python3 -m wheel pack --dest-dir "$output" "$top"
}

# Its names are those of [package.metadata.binstall] in crates/offshoot/Cargo.toml.
make_archive() {
    local name=offshoot-$version
    install -D -t "$work/$name" "$binary" "$root/packaging/container/offshoot-container"
    install -m 644 -t "$work/$name" "$root/LICENSE" "$root"/packaging/container/{Dockerfile,*.json}
    tar -C "$work" --owner 0 --group 0 -czf "$output/$name-$machine-unknown-linux-gnu.tar.gz" "$name"
}

make_deb
make_wheel
make_archive
