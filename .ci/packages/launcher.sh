# shellcheck shell=bash disable=SC2034,SC2154
# Sourced after new-user.sh. Uses the launcher as a person would, on a real engine.

exits() {
    local status=0
    "${@:2}" >"$work/log" 2>&1 || status=$?
    ((status == $1)) || { cat "$work/log" && echo "status $status, not $1" && return 1; }
}

# Takes the unpacked archive's directory, the engine's program, and the image to build on.
check_launcher() {
    start_afresh "the launcher, on $2"
    as_user mkdir -p .local/bin 'my notes, "old"' out
    as_user ln -s "$1/offshoot-container" .local/bin/offshoot
    printf '#!/bin/sh\necho "$*" >>"%s"\nexec %s "$@"\n' "$home/engine.log" "$2" | install -m 755 /dev/stdin "$work/engine"
    # The scripted model listens on this machine's loopback.
    variables=(OFFSHOOT_DOCKER="$work/engine" OFFSHOOT_CONTAINER_BASE="$3" OFFSHOOT_CONTAINER_OPTIONS=--network=host)
    local notes=$home/'my notes, "old"' checkout="$home/my project"
    as_user tee "$notes/issue.md" <<<"$issue" >/dev/null
    as_user git config --global user.name 'A test'
    as_user git config --global user.email test@example.invalid
    enter_new_project "$checkout"

    # From a subdirectory, with no terminal. The store outlives the container.
    cd tests || return
    as_user offshoot solve -f '../../my notes, "old"/issue.md' --events="$home/out/events" >"$notes/fix.patch"
    [[ $(head -1 "$notes/fix.patch") == 'diff --git '* && -s $home/out/events ]]
    exits 0 as_user offshoot report -o ../../out/report.html
    exits 0 as_user offshoot apply
    (cd .. && is_fixed)
    [[ -z $(find "$checkout" "$home/out" ! -user "$user") && -s $home/out/report.html ]]
    exits 1 grep -F "$key" "$home/engine.log"

    # In a linked worktree, with a terminal, a patch by its path, and a variable by its name.
    as_user git worktree add -q --detach "$home/linked tree"
    cd "$home/linked tree" || return
    exits 0 as_user TERM=xterm NEEDED=yes script -qec \
        "offshoot select ${notes@Q}/fix.patch --env NEEDED --check 'test \$NEEDED = yes -a \"\$PWD\" = \"$PWD\"'" /dev/null </dev/null
    grep -q $'\e\\[' "$work/log"
    exits 0 as_user offshoot apply --branch fix
    [[ $(as_user git -C "$checkout" log -1 --format=%an fix) == 'A test' ]]

    # From outside, with a patch on standard input, and with each kind of status.
    cd "$home" || return
    exits 1 as_user offshoot -C 'linked tree' select - --accept false <"$notes/fix.patch"
    exits 2 as_user offshoot -C 'linked tree' solve -f absent.md
    exits 3 as_user OFFSHOOT_API_KEY=wrong offshoot -C 'linked tree' solve "$issue" --no-test
    [[ $({ as_user offshoot --version >/dev/null && cat; } <<<unread) == unread ]]
}

# Runs the sandbox's test program $1 in the launcher's container, in place of Offshoot.
check_conformance() {
    install "$1" "$work/conformance"
    exits 0 as_user OFFSHOOT_CONTAINER_OPTIONS="--volume=$work/conformance:/conformance:ro --entrypoint=/conformance" \
        offshoot conformance::overlay::
    grep -E 'test result: ok\. [1-9]' "$work/log"
}
