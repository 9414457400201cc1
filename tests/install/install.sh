#!/usr/bin/env bash
# Installs informerd and informerctl as a user would, with no protoc: from a git URL (so what is
# committed), and from the crates that `cargo package` builds. Both must work outside the checkout.
#
#   tests/install/install.sh DIR    DIR holds testenv; builds are kept beside it, for the next run
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
testenv=$1/testenv
export CARGO_TARGET_DIR=${1%/*}/install
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

export PROTOC=/nonexistent
# A packaged crate has none of the workspace's profiles. With them the two builds are alike, and
# share their dependencies.
mkdir .cargo
awk '/^\[/ { wanted = /^\[profile\.dev/ } wanted' "$root/Cargo.toml" >.cargo/config.toml
install() { cargo install --config "$work/.cargo/config.toml" --quiet --debug --locked "$@"; }

install --root from-git --git "file://$root" informerd informerctl

cargo package --manifest-path "$root/Cargo.toml" --quiet --workspace --no-verify --allow-dirty \
  --target-dir packaged
for crate in packaged/package/*.crate; do tar -xzf "$crate"; done
# The libraries are on no registry, so their packages stand in for one.
{
  echo '[patch.crates-io]'
  for library in informerd-proto informerd-client informerd-connect informerd-heap informerd-syntax; do
    echo "$library.path = '$(echo "$work/$library"-[0-9]*)'"
  done
} >>.cargo/config.toml
for program in informerd informerctl; do
  # This records the patches in the lock file, and leaves the rest of it alone.
  (cd "$program"-[0-9]* && cargo fetch --quiet)
  install --root from-crates --path "$program"-[0-9]*
done

# shellcheck disable=SC2016 # The inner shell expands these.
"$testenv" --etcd old -- sh -ec '
  for from in from-git from-crates; do
    export INFORMERD_ADDRESS="unix://$PWD/$from.sock"
    $from/bin/informerd serve --listen "$INFORMERD_ADDRESS" &
    $from/bin/informerctl get namespace default -o name | grep -x namespace/default
    grpcurl -plaintext "$INFORMERD_ADDRESS" list | grep -x informerd.v1.Cache
    kill $!
    wait $!
    echo "$from: works"
  done' </dev/null
