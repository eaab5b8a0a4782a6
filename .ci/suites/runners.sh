#!/usr/bin/env bash
# The real test runners on toy projects: pytest, Django, Go, jest, Node, RSpec, Maven and Gradle.
set -euo pipefail

tools=${OFFSHOOT_TOOLS:-/opt/offshoot-runners}

install_from_debian() {
    type gradle go mvn rspec &>/dev/null && [[ -d /usr/share/maven-repo/org/apache/maven/plugins/maven-surefire-plugin ]] && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends golang-go gradle maven ruby-rspec \
        default-jdk-headless junit4 libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java >/dev/null
}

install_from_debian &
debian=$!
[[ -x $tools/python/bin/django-admin ]] ||
    { python3 -m venv "$tools/python" && "$tools/python/bin/pip" install -q pytest pytest-xdist django; }
# Debian's jest cannot be installed beside a Node from elsewhere.
[[ -x $tools/jest/bin/jest ]] || micromamba create -q -y -p "$tools/jest" -c conda-forge jest nodejs=20
wait "$debian"

PATH=$tools/python/bin:$tools/jest/bin:$PATH cargo test --locked --workspace -- --ignored evidence::runners::needs_toolchains_
