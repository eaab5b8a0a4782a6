#!/usr/bin/env bash
# Installs Offshoot with `cargo install`, from the packaged crates and from a git URL of HEAD, and has a new user fix a
# bug with each. That is two release builds, so CI leaves it out. Run it as root before a release.
#
# Usage: cargo-install.sh [TARGET_DIRECTORY]    One that holds a release build saves compiling the dependencies.
set -euo pipefail

target=$(realpath -m "${1:-$(dirname "$0")/../../target}")
cd "$(dirname "$0")/../.."
root=$PWD
source .ci/packages/new-user.sh

# The new user has no Rust, so we build on their behalf.
install_and_solve() {
    cargo install --locked --target-dir "$target" --root "$home/.local" "$@"
    chown -R "$user:" "$home"
    solves_a_bug offshoot
}

cargo package --quiet --workspace --no-verify --locked --target-dir "$work/cargo"
mkdir -p "$work/crates"
echo '[patch.crates-io]' >"$work/patch.toml"
for crate in "$work"/cargo/package/*.crate; do
    name=$(basename "${crate%-[0-9]*}")
    mkdir "$work/crates/$name"
    tar -C "$work/crates/$name" --strip-components 1 --touch -xzf "$crate"
    [[ $name =~ ^offshoot(-bench)?$ ]] || echo "$name.path = '$work/crates/$name'" >>"$work/patch.toml"
done

start_afresh 'the packaged crates'
# The unpacked crates stand in for the registry's. This records that in the lock file, and changes no other version.
cargo metadata --format-version 1 --config "$work/patch.toml" --manifest-path "$work/crates/offshoot/Cargo.toml" >/dev/null
install_and_solve --config "$work/patch.toml" --path "$work/crates/offshoot"

start_afresh 'a git URL'
install_and_solve --git "file://$root" --rev "$(git -C "$root" rev-parse HEAD)" offshoot
echo "Both installs fix the bug."
