#!/usr/bin/env bash
# Installs each file of a release as a user would, outside the checkout and with no protoc, and
# reads from a real apiserver with it. It also installs from a git URL, so from what is committed.
# `make test-install` runs this under testenv.
#
#   tests/install/install.sh DIST BUILDS [PART...]
#
# DIST is the folder of `make dist`, and BUILDS keeps Cargo's work for the next run. The parts are
# programs, image, chart, wheel, npm, crates and git. The default is all of them.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
dist=$1
export CARGO_TARGET_DIR=$2 PROTOC=/nonexistent
shift 2
(($#)) || set -- programs image chart wheel npm crates git

work=$(mktemp -d)
# testenv ends any server that a failure leaves running.
trap 'rm -rf "$work"' EXIT
cd "$work"
export INFORMERD_ADDRESS=unix://$work/grpc.sock
tar -xzf "$dist"/informerd-*-linux-*.tar.gz --one-top-level=released --strip-components=1

# with_server DIR COMMAND... runs COMMAND beside DIR/informerd, once DIR/informerctl has read from it.
with_server() {
  local bin=$1 server
  shift
  "$bin/informerd" serve --listen "$INFORMERD_ADDRESS" 2>server.log &
  server=$!
  if ! "$bin/informerctl" get --wait 1m namespace default -o name | has namespace/default; then
    cat server.log >&2
    return 1
  fi
  "$@"
  kill "$server"
  wait "$server"
}

# Fails unless standard input has this line.
has() {
  grep -Fx "$1" >/dev/null || { echo "install.sh: no line \"$1\" in the output" >&2 && false; }
}

reflection_works() {
  grpcurl -plaintext "$INFORMERD_ADDRESS" list | has informerd.v1.Cache
}

try_programs() {
  with_server released reflection_works
}

# The image has no library, so a program that starts in it is static.
try_image() {
  local buildah=(buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs) container program
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >policy.json
  # buildah's default limits are higher than many machines let a process set.
  container=$("${buildah[@]}" from --quiet --signature-policy policy.json \
    --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 "oci-archive:$(echo "$dist"/*.oci.tar)")
  for program in informerd informerctl; do
    "${buildah[@]}" run --isolation chroot "$container" -- $program --version | has "$(released/$program --version)"
  done
  "${buildah[@]}" rm --all >/dev/null
  "${buildah[@]}" rmi --all >/dev/null
}

try_chart() {
  helm install informerd "$dist"/informerd-chart-*.tgz --namespace default \
    --set 'caches[0].resource=v1/pods,tls.secretName=tls,grafanaDashboard.enabled=true' >/dev/null
  kubectl get deployment informerd --output 'jsonpath={.spec.template.spec.containers[0].image}' |
    has "informerd:$(released/informerd --version | cut -d' ' -f2)"
}

try_wheel() {
  uv venv --quiet --python '>=3.11' venv
  uv pip install --quiet --python venv/bin/python "$dist"/*.whl
  with_server released venv/bin/python -c '
import informerd
assert informerd.Client().get("namespaces", "default").name == "default"'
}

try_npm() {
  echo '{}' >package.json
  npm install --no-audit --no-fund --loglevel=error "$dist"/informerd-npm-*.tgz >/dev/null
  with_server released node --input-type=module --eval '
import assert from "node:assert";
import { Client } from "informerd";
import "informerd/testing";
const client = new Client();
assert.equal((await client.get("namespaces", "default")).name, "default");
client.close();'
}

# A packaged crate has none of the workspace's profiles. With them the builds from crates and from
# git are alike, and share their dependencies.
awk '/^\[/ { wanted = /^\[profile\.dev/ } wanted' "$root/Cargo.toml" >profiles.toml
cargo_install() {
  cargo install --config "$work/profiles.toml" --quiet --debug --locked "$@"
}

try_crates() {
  local crate library program
  mkdir crates
  # With today's time on its files, Cargo can't take a crate for one that it has built before.
  for crate in "$dist"/*.crate; do tar -xzf "$crate" --touch --directory crates; done
  # The libraries are on no registry, so their packages stand in for one.
  {
    echo '[patch.crates-io]'
    for library in "$work"/crates/informerd-[a-z]*; do
      crate=${library##*/}
      echo "${crate%%-[0-9]*}.path = '$library'"
    done
  } >patches.toml
  for program in informerd informerctl; do
    # This records the patches in the lock file, and leaves the rest of it alone.
    (cd crates/"$program"-[0-9]* && cargo fetch --config "$work/patches.toml" --quiet)
    cargo_install --config "$work/patches.toml" --root from-crates --path crates/"$program"-[0-9]*
  done
  with_server from-crates/bin reflection_works
}

try_git() {
  cargo_install --root from-git --git "file://$root" informerd informerctl
  with_server from-git/bin reflection_works
}

for part; do
  "try_$part"
  echo "$part: works"
done
