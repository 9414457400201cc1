#!/usr/bin/env bash
# Unpacks the released commit into a folder, replacing what the folder held.
#
#   tests/compat/unpack.sh FOLDER
set -euo pipefail

folder=${1:?usage: tests/compat/unpack.sh FOLDER}
root=$(cd "$(dirname "$0")/../.." && pwd)
commit=$(<"$root/tests/compat/RELEASE")

if ! git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null; then
  cat >&2 <<MESSAGE
The compatibility checks need the released commit $commit,
which tests/compat/RELEASE names, and this checkout does not have it.
In a shallow clone, run: git fetch --unshallow
In a copy with no git history, clone the repository instead.
MESSAGE
  exit 1
fi

rm -rf "$folder"
mkdir -p "$folder"
git -C "$root" archive "$commit" | tar -x -C "$folder"
