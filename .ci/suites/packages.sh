#!/usr/bin/env bash
# Makes the packages from the debug binary. A new user with an empty home installs each one and fixes a bug with it.
#
# Usage: packages.sh [DIRECTORY]    That of the debug build, with its tests built, if it is not target/debug.
set -euo pipefail

root=$PWD
debug=$(realpath "${1:-target/debug}")
if ! dpkg -s dpkg-dev man-db >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends dpkg-dev man-db
fi
docker image inspect offshoot-test/user >/dev/null 2>&1 || bash .ci/test-images.sh

source .ci/packages/new-user.sh
source .ci/packages/launcher.sh
usermod --append --groups docker "$user"
remove_from_docker() {
    local id
    id=$(id -u "$user")
    docker volume rm --force "offshoot-$id"
    docker images --quiet --filter "label=offshoot.user=$id" | xargs -r docker rmi --force
}
trap 'remove_from_docker >/dev/null; dpkg --purge offshoot >/dev/null 2>&1; clean_up' EXIT

# The system's Python runs these, since the user may not be able to reach another.
python3 -m pip install --quiet --root-user-action ignore --target "$work/tools" --python-version "$(/usr/bin/python3 -V | cut -d' ' -f2)" \
    --only-binary :all: pipx uv wheel
PYTHONPATH=$work/tools DPKG_DEB_COMPRESSOR_TYPE=none packaging/build.sh "$work/dist" "$debug/offshoot"
wheel=$(echo "$work"/dist/*.whl)

echo "--> the crates hold every file that the compiler read (at $SECONDS s)"
cargo package --quiet --workspace --no-verify --allow-dirty --locked --offline --target-dir "$work/cargo"
python3 .ci/packages/crates.py "$work/cargo/package" "$debug/deps"

start_afresh 'the .deb'
dpkg --install "$work"/dist/*.deb
solves_a_bug offshoot
# Some small systems tell dpkg to skip manual pages.
dpkg-deb --fsys-tarfile "$work"/dist/*.deb | tar -xO ./usr/share/man/man1/offshoot-solve.1.gz >"$work/page.1.gz"
[[ $(man --local-file "$work/page.1.gz") == *--budget* ]]
bash -c '. /usr/share/bash-completion/completions/offshoot && complete -p offshoot'
dpkg --purge offshoot

start_afresh 'the wheel, by pipx'
as_user PYTHONPATH="$work/tools" PATH="$work/tools/bin:/usr/bin:/bin" python3 -m pipx install --quiet "$wheel"
solves_a_bug offshoot

start_afresh 'the wheel, by uv'
as_user "$work/tools/bin/uv" tool install --quiet --offline "$wheel"
solves_a_bug offshoot

start_afresh 'the archive, by the names that cargo binstall is given'
version=$("$debug/offshoot" --version | cut -d' ' -f2)
binstall_name() {
    sed -n "s/^$1 = \"\(.*\)\"/\1/p" "$root/crates/offshoot/Cargo.toml" |
        sed -E "s/\{ (name|bin) \}/offshoot/g; s/\{ version \}/$version/g; s/\{ target \}/$(uname -m)-unknown-linux-gnu/g"
}
tar -C "$work" -xzf "$work/dist/$(basename "$(binstall_name pkg-url)")"
as_user "$work/$(binstall_name bin-dir)" --version

check_launcher "$work/offshoot-$version" docker offshoot-test/user
for program in $(find "$debug/deps/" -name 'it-*' -executable -printf '%T@ %p\n' | sort -rn | cut -d' ' -f2); do
    [[ $("$program" --list) != *conformance::overlay::* ]] || break
done
check_conformance "$program"
