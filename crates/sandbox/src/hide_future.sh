# Leaves in .git only HEAD, the tags on its ancestors (builds read versions from tags), the index and the objects.
# The objects of later commits are still there to list, so attempts must get a pack of the others instead.
set -euo pipefail
fresh=.git/fresh
git init --quiet --bare --template= "$fresh"
git --git-dir="$fresh" config core.bare false
git for-each-ref --merged HEAD --format='%(objectname) %(refname)' refs/tags >"$fresh/packed-refs"
git rev-parse HEAD >"$fresh/$(git --git-dir="$fresh" symbolic-ref HEAD)"
for kept in shallow index info/exclude; do
    if [ -f ".git/$kept" ]; then
        mkdir -p "$(dirname "$fresh/$kept")"
        cp -p ".git/$kept" "$fresh/$kept"
    fi
done
rm -r "$fresh/objects"
find .git -mindepth 1 -maxdepth 1 ! -name fresh ! -name objects -exec rm -rf {} +
mv "$fresh"/* .git/
rmdir "$fresh"
