#!/usr/bin/env bash
# Checks for what tests/tools.sh can't install: toolchains and privileges. It reports all that is
# missing at once, each with what to do about it.
#
#   tests/setup/preflight.sh demo|test|test-drop-in-slow|lint
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
# rustup and Go choose their toolchain by the working directory.
cd "$root/tests"
problems=()

has() { type -P "$1" >/dev/null; }

# Prints the first version number on standard input.
first_version() { grep -oE '[0-9]+(\.[0-9]+)+' | sed -n 1p; }

# minimum FILE PATTERN prints the version on the line of FILE that matches PATTERN.
minimum() { grep -E "$2" "$root/$1" | first_version; }

# need_version NAME MINIMUM ADVICE COMMAND... checks the version that COMMAND prints.
need_version() {
  local name=$1 minimum=$2 advice=$3 found
  shift 3
  if ! found=$("$@" 2>/dev/null | first_version); then
    problems+=("$name is missing: \`$*\` fails. Install $name $minimum or later$advice.")
  elif ! printf '%s\n' "$minimum" "$found" | sort -CV; then
    problems+=("$name $found is too old. Install $name $minimum or later$advice.")
  fi
}

need_rust() {
  local version
  version=$(minimum Cargo.toml '^rust-version')
  need_version Rust "$version" ", for example with \`rustup update stable\`" cargo --version
  has cc || problems+=("A C compiler is missing. Install gcc or clang, so that \`cc\` is on PATH.")
}

# `make lint` adds these itself where there is a rustup.
need_rust_linters() {
  has rustup || ! has cargo && return
  cargo clippy --version &>/dev/null ||
    problems+=("clippy is missing. Install it the way that you installed Rust.")
  cargo fmt --version &>/dev/null ||
    problems+=("rustfmt is missing. Install it the way that you installed Rust.")
}

need_python() {
  need_version Python "$1" ", as \`python3\`" python3 --version
  if has python3 && ! python3 -m pip --version &>/dev/null; then
    problems+=("pip is missing. Run \`python3 -m ensurepip\`, or install the package python3-pip.")
  fi
}

need_all_toolchains() {
  local python go node
  python=$(minimum client/python/pyproject.toml '^requires-python')
  go=$(minimum tests/go.mod '^go ')
  node=$(minimum client/typescript/package.json '"node": ">=')
  need_rust
  need_python "$python"
  need_version Go "$go" "" go version
  need_version Node "$node" "" node --version
  has npm || problems+=("npm is missing. Install it with Node.")
  has git || problems+=("git is missing. Install it with your system's package manager.")
}

# tests/tools.sh can fetch these two only through apt.
need_distribution_programs() {
  local program
  has apt-get && return
  for program in haproxy promtool; do
    PATH=$root/.tools/bin:$PATH:/usr/sbin has "$program" ||
      problems+=("$program is missing, and there is no apt to fetch it. Put it on PATH.")
  done
}

# The image's test mounts volumes, and runs informerd as the user 65532.
need_containers() {
  local reason
  if [[ $(uname -s) != Linux ]]; then
    reason="it needs Linux."
  elif ! has unshare; then
    reason="\`unshare\` is missing. Install the package util-linux."
  elif (($(id -u) == 0)); then
    unshare --mount true 2>/dev/null && return
    reason="root may not mount here. Give this container the capability SYS_ADMIN."
  elif ! unshare --user --map-root-user --mount true 2>/dev/null; then
    reason="you may not make user namespaces. Allow them, or run it as root."
  elif ! has newuidmap || ! has newgidmap; then
    reason="newuidmap or newgidmap is missing. Install the package uidmap, or run it as root."
  elif ! has_id_range /etc/subuid || ! has_id_range /etc/subgid; then
    reason="you need 65536 IDs in /etc/subuid and /etc/subgid. Add them, or run it as root."
  else
    return 0
  fi
  problems+=("The image's test (\`make test-deploy\`) can't run: $reason
    The other parts do not need this, and \`make help\` lists their targets.")
}

has_id_range() {
  grep -qsE "^($(id -un)|$(id -u)):[0-9]+:[0-9]{5,}$" "$1"
}

case ${1:-} in
  demo)
    need_rust
    # py-rattler, which installs the control plane, needs this version.
    need_python 3.10
    ;;
  test)
    need_all_toolchains
    need_distribution_programs
    need_containers
    ;;
  test-drop-in-slow)
    need_all_toolchains
    need_version JDK 17.0 "" javac -version
    need_version Maven 3.6.3 "" mvn --version
    ;;
  lint)
    need_all_toolchains
    need_rust_linters
    has gofmt || problems+=("gofmt is missing. Put the bin folder of Go on PATH.")
    ;;
  *)
    echo "usage: tests/setup/preflight.sh demo|test|test-drop-in-slow|lint" >&2
    exit 2
    ;;
esac

if ((${#problems[@]})); then
  echo "\`make $1\` can't run on this machine yet:" >&2
  printf '  - %s\n' "${problems[@]}" >&2
  exit 1
fi
