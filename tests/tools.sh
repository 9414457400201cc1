#!/usr/bin/env bash
# Installs pinned programs into .tools/bin, and does nothing for those already there.
#
#   tests/tools.sh NAME...
#
# NAME is a conda-forge package pinned below; etcd-current, which Go builds from tests/etcd;
# cargo-semver-checks, which Cargo builds; or promtool, which conda-forge lacks: that is the one on PATH, else the distribution's.
# KUBEBUILDER_ASSETS, if set, supplies kube-apiserver, etcd and kubectl.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/.tools

die() {
  echo "tools.sh: $*" >&2
  exit 1
}

# Prints a package's version, then the programs to take from it.
pin() {
  case $1 in
    buf) echo 1.66.0 buf ;;
    cargo-deny) echo 0.19.0 cargo-deny ;;
    etcd) echo 3.4.16 etcd ;;
    grpcurl) echo 1.9.3 grpcurl ;;
    kubernetes-client) echo 1.34.3 kubectl ;;
    kubernetes-helm) echo 4.2.0 helm ;;
    kubernetes-server) echo 1.34.3 kube-apiserver ;;
    libprotobuf) echo 4.25.3 protoc ;;
    shellcheck) echo 0.11.0 shellcheck ;;
    uv) echo 0.12.21 uv ;;
    *) die "no pin for '$1'; add one to tests/tools.sh" ;;
  esac
}

# Points .tools/bin/$2 at $1. A link that is already right is left alone: it may be in use.
link() {
  [[ $(readlink "$tools/bin/$2") == "$1" ]] || ln -sfn "$1" "$tools/bin/$2"
}

# Each package has a prefix of its own, named for its version, so that a new pin takes effect
# and no two packages have to agree on their dependencies.
from_conda() {
  local name=$1 version=$2 prefix=$tools/$1-$2 conda output
  [[ -e $prefix/.complete ]] && return
  conda=$(type -P micromamba || type -P mamba || type -P conda) ||
    die "install micromamba (or mamba, or conda), which fetches $name $version from conda-forge"
  echo "tools.sh: installing $name $version" >&2
  rm -rf "$prefix"
  output=$("$conda" create --yes --quiet --prefix "$prefix" --override-channels \
    --channel conda-forge "$name=$version" 2>&1) ||
    die "could not install $name $version:"$'\n'"$output"
  touch "$prefix/.complete"
}

install_package() {
  local pinned version programs program
  pinned=$(pin "$1")
  read -r version programs <<<"$pinned"
  for program in $programs; do
    if [[ -n ${KUBEBUILDER_ASSETS:-} && $program =~ ^(etcd|kube-apiserver|kubectl)$ ]]; then
      [[ -x $KUBEBUILDER_ASSETS/$program ]] ||
        die "KUBEBUILDER_ASSETS ($KUBEBUILDER_ASSETS) has no $program; add it, or unset the variable"
      link "$(cd "$KUBEBUILDER_ASSETS" && pwd)/$program" "$program"
    else
      from_conda "$1" "$version"
      link "../$1-$version/bin/$program" "$program"
    fi
  done
}

build_etcd() {
  local built
  built=etcd-current-$(cat "$root"/tests/etcd/{go.mod,main.go} | cksum | cut -d' ' -f1)
  if [[ ! -x $tools/$built ]]; then
    type -P go >/dev/null || die "install Go, which builds a current etcd from tests/etcd"
    echo "tools.sh: building a current etcd" >&2
    CGO_ENABLED=0 go -C "$root/tests/etcd" build -ldflags='-s -w' -o "$tools/$built" .
  fi
  link "../$built" etcd-current
}

# This version reads the rustdoc JSON of Rust 1.95. The dev profile builds it soonest.
build_semver_checks() {
  local version=0.51.0
  local prefix=cargo-semver-checks-$version
  if [[ ! -x $tools/$prefix/bin/cargo-semver-checks ]]; then
    echo "tools.sh: building cargo-semver-checks $version, which takes a few minutes" >&2
    CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 cargo install --quiet --locked --debug \
      --root "$tools/$prefix" --target-dir "$tools/$prefix/build" "cargo-semver-checks@$version"
    rm -rf "$tools/$prefix/build"
  fi
  link "../$prefix/bin/cargo-semver-checks" cargo-semver-checks
}

# Unpacks the package with private package lists, so it needs no root and changes no system.
unpack_promtool() {
  local work=$tools/apt found
  [[ -x $tools/bin/promtool ]] && return
  found=$(type -P promtool) && link "$found" promtool && return
  type -P apt-get >/dev/null || die "put promtool, which comes with Prometheus, on PATH"
  echo "tools.sh: unpacking promtool" >&2
  local apt=(apt-get -qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work"
    -o "APT::Sandbox::User=$(id -un)")
  rm -rf "$work"
  mkdir -p "$work/lists/partial"
  "${apt[@]}" update
  # Newer releases have split it from the server's package.
  (cd "$work" && { "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus; })
  dpkg-deb --extract "$work"/*.deb "$work/root"
  mv "$work/root/usr/bin/promtool" "$tools/bin/"
  rm -rf "$work"
}

(($#)) || die "usage: tests/tools.sh NAME..."
mkdir -p "$tools/bin"
for name in "$@"; do
  case $name in
    cargo-semver-checks) build_semver_checks ;;
    etcd-current) build_etcd ;;
    promtool) unpack_promtool ;;
    *) install_package "$name" ;;
  esac
done
