# shellcheck shell=bash
# Sourced, as root and from the repository's root, by the checks of the packages. It makes a user with an empty home and
# starts a scripted model, and takes both away at the end.

work=$(mktemp -d)
chmod 755 "$work"
user=offshoot-test-$$
home=$work/home
key=made-up-key-$$
issue='mean([1, 2]) returns 1, but it should return 1.5'
fixtures=$PWD/crates/testkit/fixtures/buggy
# Variables for the user's commands, beyond the few that all have.
variables=()
servers=()

clean_up() {
    ((${#servers[@]} == 0)) || kill "${servers[@]}"
    userdel --force "$user"
    rm -rf "$work"
}
trap clean_up EXIT
trap 'echo "failed at ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
set -E

useradd --no-create-home --home-dir "$home" "$user"

# Starts a server that prints its port, and sets `port`.
start_server() {
    read -r port < <(exec "$@" 2>>"$work/servers.log")
    servers+=($!)
}
start_server python3 .ci/packages/model.py "$key"
model_url=http://127.0.0.1:$port/v1

as_user() {
    setpriv --reuid "$user" --regid "$user" --init-groups env -i HOME="$home" USER="$user" PATH="$home/.local/bin:/usr/bin:/bin" \
        OFFSHOOT_MODEL=chat/scripted OFFSHOOT_BASE_URL="$model_url" OFFSHOOT_API_KEY="$key" "${variables[@]}" "$@"
}

# Empties the user's home, and goes there.
start_afresh() {
    echo "--> $1 (at $SECONDS s)"
    rm -rf "$home"
    install -d -o "$user" -g "$user" "$home"
    cd "$home" || return
}

# Makes a repository with a bug in the directory $1, and goes there.
enter_new_project() {
    as_user mkdir -p "$1/tests"
    cd "$1" || return
    install -m 644 -o "$user" -g "$user" "$fixtures/stats.py" .
    install -m 644 -o "$user" -g "$user" "$fixtures/test_stats.py" tests
    as_user sh -c 'touch tests/__init__.py && git init -q -b main && git add -A &&
        git -c user.name=test -c user.email=test@example.invalid commit -qm Start'
}

is_fixed() {
    as_user python3 -B -c 'import stats; assert stats.mean([1, 2]) == 1.5'
}

# Checks that the program $1 has its tests judge a fix, and applies it.
solves_a_bug() {
    enter_new_project "$home/project"
    as_user "$1" solve "$issue" --apply --json >"$work/result"
    grep -Eq '"verified": ?"regressions"' "$work/result"
    is_fixed
}
