#!/usr/bin/env bash
# The real test runners on toy projects: each runner but Vitest, and uv, Poetry, tox, mise, conda, pnpm and a C extension.
set -euo pipefail

tools=${OFFSHOOT_TOOLS:-/opt/offshoot-runners}

install_from_debian() {
    type gradle go mvn rspec rake phpunit cmake &>/dev/null && [[ -d /usr/share/maven-repo/org/apache/maven/plugins/maven-surefire-plugin ]] && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends golang-go gradle maven ruby-rspec phpunit cmake \
        rake ruby-minitest ruby-test-unit default-jdk-headless junit4 libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java >/dev/null
}

install_from_debian &
debian=$!
[[ -x $tools/python/bin/poetry ]] ||
    { python3 -m venv "$tools/python" && "$tools/python/bin/pip" install -q pytest pytest-xdist pytest-cov \
        pytest-rerunfailures django setuptools uv tox poetry; }
[[ -x $tools/conda/bin/pnpm ]] || micromamba create -q -y -p "$tools/conda" -c conda-forge pytest pnpm
export OFFSHOOT_TEST_CONDA=$tools/conda PATH=$PATH:$tools/conda/bin
# Debian's jest cannot be installed beside a Node from elsewhere.
[[ -x $tools/jest/bin/mise ]] || micromamba create -q -y -p "$tools/jest" -c conda-forge jest nodejs=20 mise cargo-nextest
# Nor can its Mocha, so that is only unpacked, with the libraries that it needs.
unpack_mocha() {
    mkdir -p "$tools/mocha" && cd "$tools/mocha"
    apt-cache depends --recurse -i mocha | grep -E '^(mocha|node-)' | sort -u | xargs apt-get download -qq
    for package in *.deb; do dpkg -x "$package" .; done
}
wait "$debian"
export NODE_PATH=/usr/share/nodejs
if ! type mocha &>/dev/null; then
    [[ -d $tools/mocha/usr ]] || (unpack_mocha)
    export PATH=$PATH:$tools/mocha/usr/bin NODE_PATH=$tools/mocha/usr/share/nodejs
fi

PATH=$tools/python/bin:$tools/jest/bin:$PATH cargo test --locked --workspace -- --ignored needs_toolchains_
