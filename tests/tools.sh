#!/usr/bin/env bash
# Installs the programs that the tests need under .tools/, and links them into .tools/bin. It needs
# no root, does nothing for a program that is already there, and can be run twice at once.
#
#   tests/tools.sh NAME...
#
# NAME is one of these:
#
#   a package in `pin` below   It comes from conda-forge, through py-rattler.
#   kubernetes-server=MINOR    kube-apiserver or kubectl of another version, such as 1.29. It is
#   kubernetes-client=MINOR    linked into .tools/kubernetes-MINOR, and .tools/bin does not change.
#   kube-controller-manager    These four come from the package kubernetes-server, whatever
#   kube-scheduler             KUBEBUILDER_ASSETS says.
#   kubelet, kube-proxy
#   kube-state-metrics         Go builds it.
#   haproxy, promtool          The one on PATH, or else the one in the distribution's apt package.
#   qemu                       The same, for qemu-system-x86_64.
#   node-guest                 tests/node/guest/build.sh makes it, and .tools/node-guest links to it.
#   etcd-current               Go builds it from tests/etcd.
#   cargo-semver-checks        Cargo builds it.
#   py-rattler                 pip installs it, and .tools/py-rattler links to its folder.
#
# If KUBEBUILDER_ASSETS is set, .tools/bin gets kube-apiserver, etcd and kubectl from that folder.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/.tools

die() {
  echo "tools.sh: $*" >&2
  exit 1
}

# Prints a conda-forge package's version, the program to take from it, and the program's folder
# if that is not bin.
pin() {
  case $1 in
    buf) echo 1.66.0 buf ;;
    buildah) echo 1.43.0 buildah ;;
    cargo-deny) echo 0.19.0 cargo-deny ;;
    etcd) echo 3.4.16 etcd ;;
    grpcurl) echo 1.9.3 grpcurl ;;
    kubernetes-client) echo 1.34.3 kubectl ;;
    kubernetes-helm) echo 4.2.0 helm ;;
    kubernetes-server) echo 1.34.3 kube-apiserver ;;
    libprotobuf) echo 4.25.3 protoc ;;
    netavark) echo 1.17.2 netavark lib/podman ;;
    openssl) echo 3.6.5 openssl ;;
    procps-ng) echo 4.0.6 ps ;;
    shellcheck) echo 0.11.0 shellcheck ;;
    uv) echo 0.12.21 uv ;;
    *) die "no pin for '$1'; add one to tests/tools.sh" ;;
  esac
}

# Prints the pinned release of a minor version of Kubernetes.
pin_kubernetes() {
  case $1 in
    1.25) echo 1.25.3 ;;
    1.29) echo 1.29.4 ;;
    1.31) echo 1.31.4 ;;
    1.32) echo 1.32.3 ;;
    1.33) echo 1.33.4 ;;
    1.34) echo 1.34.3 ;;
    *) die "no pin for Kubernetes '$1'; add one to tests/tools.sh" ;;
  esac
}

# link TARGET NAME points .tools/NAME at TARGET. A link that is already right is left alone,
# because it may be in use.
link() {
  local path=$tools/$2
  mkdir -p "${path%/*}"
  [[ $(readlink "$path") == "$1" ]] || ln -sfn "$1" "$path"
  [[ -e $path ]] || die "$path links to $1, which is missing"
}

# once FOLDER COMMAND... runs COMMAND to fill .tools/FOLDER, unless an earlier run has filled it.
# COMMAND finds the empty folder in $prefix. A folder is named for its version, so that a new pin
# takes effect. A second run waits for the first, and an interrupted run starts again.
once() {
  local folder=$1 prefix=$tools/$1
  shift
  [[ -e $prefix/.complete ]] && return
  mkdir -p "$tools/locks"
  (
    # The lock is held until the subshell closes the file. Not every system has flock(1).
    python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    [[ -e $prefix/.complete ]] && exit
    echo "tools.sh: installing $folder" >&2
    rm -rf "$prefix"
    mkdir "$prefix"
    "$@"
    touch "$prefix/.complete"
  ) 9>"$tools/locks/$folder"
}

install_rattler() {
  local version=0.30.0
  once "py-rattler-$version" pip_install "py-rattler==$version"
  link "py-rattler-$version" py-rattler
}

pip_install() {
  PIP_ROOT_USER_ACTION=ignore PIP_REQUIRE_VIRTUALENV=false python3 -m pip install --quiet \
    --disable-pip-version-check --no-deps --only-binary :all: --target "$prefix" "$1"
}

# Each package has a folder of its own, so that no two have to agree on their dependencies.
conda_install() {
  install_rattler
  PYTHONPATH=$tools/py-rattler python3 "$root/tests/setup/install_conda_package.py" \
    "$1==$2" "$prefix" "$tools/cache" || die "could not install $1 $2 from conda-forge"
}

install_pinned() {
  local package=$1 pinned version program folder
  pinned=$(pin "$package")
  read -r version program folder <<<"$pinned"
  if [[ -n ${KUBEBUILDER_ASSETS:-} && $program =~ ^(etcd|kube-apiserver|kubectl)$ ]]; then
    [[ -x $KUBEBUILDER_ASSETS/$program ]] ||
      die "KUBEBUILDER_ASSETS ($KUBEBUILDER_ASSETS) has no $program; add it, or unset the variable"
    link "$(cd "$KUBEBUILDER_ASSETS" && pwd)/$program" "bin/$program"
  else
    once "$package-$version" conda_install "$package" "$version"
    link "../$package-$version/${folder:-bin}/$program" "bin/$program"
  fi
}

install_other_kubernetes() {
  local package=$1 minor=$2 version program
  version=$(pin_kubernetes "$minor")
  program=$(pin "$package" | cut -d' ' -f2)
  once "$package-$version" conda_install "$package" "$version"
  link "../$package-$version/bin/$program" "kubernetes-$minor/$program"
}

install_from_kubernetes_server() {
  local program=$1 version
  version=$(pin kubernetes-server | cut -d' ' -f1)
  once "kubernetes-server-$version" conda_install kubernetes-server "$version"
  link "../kubernetes-server-$version/bin/$program" "bin/$program"
}

install_kube_state_metrics() {
  local version=2.20.0
  once "kube-state-metrics-$version" go_install "k8s.io/kube-state-metrics/v2@v$version"
  link "../kube-state-metrics-$version/kube-state-metrics" bin/kube-state-metrics
}

go_install() {
  type -P go >/dev/null || die "install Go, which builds $1"
  CGO_ENABLED=0 GOBIN=$prefix go install -ldflags='-s -w' "$1"
}

install_etcd_current() {
  local folder
  folder=etcd-source-$(cat "$root"/tests/etcd/{go.mod,main.go} | cksum | cut -d' ' -f1)
  once "$folder" build_etcd
  link "../$folder/etcd" bin/etcd-current
}

build_etcd() {
  type -P go >/dev/null || die "install Go, which builds a current etcd from tests/etcd"
  CGO_ENABLED=0 go -C "$root/tests/etcd" build -ldflags='-s -w' -o "$prefix/etcd" .
}

install_semver_checks() {
  # This version reads the rustdoc JSON of Rust 1.95.
  local version=0.51.0
  once "cargo-semver-checks-$version" cargo_install "cargo-semver-checks@$version"
  link "../cargo-semver-checks-$version/bin/cargo-semver-checks" bin/cargo-semver-checks
}

# The dev profile builds soonest, and even so takes minutes.
cargo_install() {
  CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
    cargo install --config 'profile.dev.package."*".opt-level=0' --quiet --locked --debug --root "$prefix" --target-dir "$prefix/build" "$1"
  rm -rf "$prefix/build"
}

install_node_guest() {
  local folder
  folder=node-guest-$(cat "$root"/tests/node/guest/{build,init}.sh | cksum | cut -d' ' -f1)
  once "$folder" build_node_guest
  link "$folder" node-guest
}

build_node_guest() {
  install_from_distribution mmdebstrap mmdebstrap
  install_from_distribution mke2fs e2fsprogs
  PATH=$tools/bin:$PATH "$root/tests/node/guest/build.sh" "$prefix"
}

# install_from_distribution PROGRAM PACKAGE... takes PROGRAM from PATH, or else from the first
# PACKAGE that apt knows.
install_from_distribution() {
  local program=$1 found
  [[ -x $tools/bin/$program ]] && return
  # Debian puts haproxy in /usr/sbin, which only root has on its PATH.
  if found=$(PATH=$PATH:/usr/sbin type -P "$program"); then
    link "$found" "bin/$program"
  else
    once "$program-apt" apt_unpack "$@"
    link "../$program-apt/run" "bin/$program"
  fi
}

# Unpacks a package, and those of its dependencies that the system lacks, and writes a script `run`
# that starts the program with them. apt works on private lists, so the system does not change.
apt_unpack() {
  local program=$1 work=$prefix/apt package deb binary libraries
  shift
  type -P apt-get >/dev/null || die "install $program with your system's package manager"
  mkdir -p "$work"/{lists,archives}/partial
  cat >"$work/apt.conf" <<EOF
Dir::State::lists "$work/lists";
Dir::Cache "$work";
Dir::Cache::archives "$work/archives";
Debug::NoLocking "true";
APT::Sandbox::User "$(id -un)";
#clear APT::Update;
EOF
  apt-get -c "$work/apt.conf" -qq update
  for package; do
    apt-cache -c "$work/apt.conf" show "$package" 2>/dev/null | grep '^Filename:' >/dev/null && break
  done
  apt-get -c "$work/apt.conf" -qq install --download-only --reinstall --no-install-recommends \
    "$package" >/dev/null
  for deb in "$work"/archives/*.deb; do
    dpkg-deb --extract "$deb" "$prefix/root"
  done
  rm -rf "$work"

  binary=$(PATH=$prefix/root/usr/bin:$prefix/root/usr/sbin type -P "$program") ||
    die "the package $package has no $program"
  libraries=$(printf '%s:' "$prefix"/root/{usr/,}lib{,/*-linux-gnu*})
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "${libraries%:}" "$binary" >"$prefix/run"
  chmod +x "$prefix/run"
}

(($#)) || die "usage: tests/tools.sh NAME..."
for name in "$@"; do
  case $name in
    cargo-semver-checks) install_semver_checks ;;
    etcd-current) install_etcd_current ;;
    haproxy) install_from_distribution haproxy haproxy ;;
    kube-controller-manager | kube-scheduler | kubelet | kube-proxy) install_from_kubernetes_server "$name" ;;
    kube-state-metrics) install_kube_state_metrics ;;
    kubernetes-server=* | kubernetes-client=*) install_other_kubernetes "${name%%=*}" "${name#*=}" ;;
    node-guest) install_node_guest ;;
    # Older releases of Debian ship promtool in the server's package.
    promtool) install_from_distribution promtool promtool prometheus ;;
    py-rattler) install_rattler ;;
    qemu) install_from_distribution qemu-system-x86_64 qemu-system-x86 ;;
    *) install_pinned "$name" ;;
  esac
done
