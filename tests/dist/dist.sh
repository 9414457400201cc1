#!/usr/bin/env bash
# Packs the files of a release, and writes their checksums. `make dist` runs this.
#
#   tests/dist/dist.sh BIN OUT    BIN holds the static programs; the folder OUT is replaced
set -euo pipefail

bin=$1 out=$2
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
files=$work/files
mkdir "$files"

version=$("$bin/informerd" --version | cut -d' ' -f2)
name=informerd-$version-linux-$(uname -m)
# Archives get the commit's time, so that the same programs pack to the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH

# expect FILE fails unless a packer wrote that file, whose name has the server's version.
expect() {
  [[ -e $1 ]] && return
  echo "dist.sh: there is no ${1##*/}. Does every package have the version $version?" >&2
  exit 1
}

pack_programs() {
  mkdir "$work/$name"
  install -m 755 "$bin/informerd" "$bin/informerctl" "$work/$name"
  install -m 644 LICENSE "$work/$name"
  tar --create --gzip --file "$files/$name.tar.gz" --directory "$work" \
    --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" "$name"
}

# The programs stand in for the Dockerfile's first stage, so no base image is needed.
pack_image() {
  local image=docker.io/library/informerd:$version policy=--signature-policy=tests/deploy/policy.json
  local buildah=(buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs)
  "${buildah[@]}" build "$policy" --quiet --isolation chroot --pull-never --rewrite-timestamp \
    --build-context "build=$work/$name" --file deploy/Dockerfile --tag "$image" "$work/$name" >/dev/null
  "${buildah[@]}" push "$policy" --quiet "$image" "oci-archive:$files/$name.oci.tar:$image"
  # Without root, the store's files may belong to IDs that only buildah can remove.
  "${buildah[@]}" rmi --all >/dev/null
}

# Helm and npm both name their archive informerd-VERSION.tgz, so each gets a name of its own.
pack_chart() {
  helm package deploy/chart --app-version "$version" --destination "$work/chart" >/dev/null
  expect "$work/chart/informerd-$version.tgz"
  mv "$work/chart/informerd-$version.tgz" "$files/informerd-chart-$version.tgz"
}

pack_npm() {
  (cd client/typescript && npm pack --silent --pack-destination "$work" >/dev/null)
  expect "$work/informerd-$version.tgz"
  mv "$work/informerd-$version.tgz" "$files/informerd-npm-$version.tgz"
}

pack_wheel() {
  uv build --quiet --wheel --no-create-gitignore --out-dir "$files" client/python
  expect "$files/informerd-$version-py3-none-any.whl"
}

# `make test-install` builds the crates, which is all that Cargo's own verification would do.
pack_crates() {
  cargo package --quiet --locked --workspace --exclude informerd-tests --exclude informerd-bench \
    --no-verify --allow-dirty --target-dir "$work/cargo"
  mv "$work"/cargo/package/*.crate "$files"
}

pack_programs
pack_image
pack_chart
pack_npm
pack_wheel
pack_crates
# uv leaves the wheel readable by its owner alone.
chmod a+r "$files"/*
(cd "$files" && sha256sum informer* >SHA256SUMS)

rm -rf "$out"
mv "$files" "$out"
ls -sh1 "$out"
