#!/usr/bin/env bash
# Fails if today's Go library would break a program that was written against the released one.
#
#   tests/compat/go-api.sh RELEASED
#
# RELEASED is the absolute path of the unpacked release.
set -euo pipefail

released=${1:?usage: tests/compat/go-api.sh RELEASED}
cd "$(dirname "$0")"
apidiff=$(go -C apidiff tool -n apidiff)
module=$(go -C "$released/client/go" list -m)

(cd "$released/client/go" && "$apidiff" -m -w "$released/go-api" "$module")
# apidiff exits with 0 whatever it finds, so its output decides. Today's library is loaded by the
# released module path, which makes a change of that path an error too.
breaks=$(cd ../../client/go && "$apidiff" -m -incompatible "$released/go-api" "$module")
if [[ -n $breaks ]]; then
  printf 'The Go library breaks its released API (see docs/compatibility.md):\n%s\n' "$breaks" >&2
  exit 1
fi
