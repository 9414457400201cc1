#!/usr/bin/env bash
# Runs the tests in core.txt against the kube-apiserver of each given version. It goes on after a
# failure, and ends with a line for each version.
#
#   tests/versions/run.sh MINOR...
#
# E2E names a test executable that is already built. Without it, Cargo builds one.
set -euo pipefail
cd "$(dirname "$0")/../.."

die() {
  echo "run.sh: $*" >&2
  exit 1
}

e2e() {
  if [[ -n ${E2E:-} ]]; then
    "$E2E" "$@"
  else
    cargo test --quiet --workspace --locked --test e2e -- "$@"
  fi
}

(($#)) || die "usage: tests/versions/run.sh MINOR..."
core=$(sed -e '/^#/d' -e '/^$/d' tests/versions/core.txt)

# The test runner ignores a name that matches nothing, so a renamed test would drop out unseen.
known=$(e2e --list)
while read -r name _; do
  grep -qxF "$name: test" <<<"$known" || die "core.txt names $name, which is not a test"
done <<<"$core"

status=0
summary=()
for minor in "$@"; do
  echo "== Kubernetes $minor"
  tests/tools.sh "kubernetes-server=$minor" "kubernetes-client=$minor"
  names=()
  left_out=0
  while read -r name since reason; do
    if [[ -n $since ]] && ((${minor#1.} < ${since#1.})); then
      echo "left out: $name needs $since. $reason"
      left_out=$((left_out + 1))
    else
      names+=("$name")
    fi
  done <<<"$core"

  started=$SECONDS
  result=passed
  if ! PATH=$PWD/.tools/bin:$PATH KUBERNETES_MINOR=$minor \
    e2e --exact --test-threads="${TEST_THREADS:-6}" "${names[@]}"; then
    result=FAILED
    status=1
  fi
  summary+=("$minor $result: ${#names[@]} tests in $((SECONDS - started)) s, $left_out left out")
done
printf '%s\n' "${summary[@]}"
exit "$status"
