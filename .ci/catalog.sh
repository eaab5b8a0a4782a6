#!/usr/bin/env bash
# Makes the built-in catalogue of models from the public tables, and checks that every default model is in it.
# Arguments go to `offshoot models --refresh`: --prices and --limits name other copies of the tables.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo run --locked --package offshoot --no-default-features -- \
    models --refresh --output crates/model/src/catalog/catalog.json "$@"
cargo test --locked --package offshoot-model --lib every_default
