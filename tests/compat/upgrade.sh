#!/usr/bin/env bash
# Makes the tree of a user who upgraded: the release's examples, README controllers, drivers and
# tests, with today's four libraries in place of the released ones.
#
#   tests/compat/upgrade.sh RELEASED FOLDER
#
# RELEASED is the unpacked release, with its npm packages installed. Both paths are absolute.
set -euo pipefail

released=${1:?usage: tests/compat/upgrade.sh RELEASED FOLDER}
folder=${2:?usage: tests/compat/upgrade.sh RELEASED FOLDER}
today=$(cd "$(dirname "$0")/../.." && pwd)

"$today/tests/compat/unpack.sh" "$folder"
cd "$folder"

# Python. Today's library is the one installed in the virtual environment that runs the programs.
rm -r client/python/src

# TypeScript. Without its own name in package.json, "informerd" resolves to the link at the root.
rm -r client/typescript/src
echo '{"type": "module"}' >client/typescript/package.json
ln -s "$released/client/typescript/node_modules" client/typescript/
mkdir node_modules
ln -s "$today/client/typescript" node_modules/informerd
ln -s "$released/client/typescript/node_modules/@types" node_modules/

# Go. The driver moves to the module of the tests, which then depends on today's library.
mv client/go/internal/driver tests/driver
go -C tests mod edit -replace "informerd/client/go=$today/client/go"
go -C tests get ./driver

# Rust. This is today's workspace, so that it needs no dependency that `make build` has not
# compiled. Only the client's examples come from the release: the driver and the README's programs.
mkdir -p rust/client/rust/examples
for path in "$today"/* "$today"/client/* "$today"/client/rust/*; do
  link=rust/${path#"$today"/}
  [[ -e $link ]] || ln -s "$path" "$link"
done
ln -sfn "$folder/client/rust/conformance" rust/client/rust/conformance
awk '/^```/ { file = /^```rust/ ? "rust/client/rust/examples/readme_" NR ".rs" : ""; next }
  file { print >file }' client/rust/README.md
