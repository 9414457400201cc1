#!/usr/bin/env bash
# Makes the guest's kernel, initramfs and root disk from Debian's packages. The packages are only
# unpacked, so nothing of them runs here but busybox. tests/tools.sh runs this, and keeps the result.
#
#   tests/node/guest/build.sh DIR
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cd "$1"

packages=(
  linux-image-amd64 kmod busybox-static mount
  containerd runc containernetworking-plugins iptables iproute2 conntrack
)
mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=amd64 \
  --include="${packages[*]}" bookworm root

mv root/boot/vmlinuz-* kernel
cp root/bin/busybox busybox
modules=$(echo root/lib/modules/*)
rm -rf root/usr/share/{doc,locale,man} "$modules"/kernel/{sound,drivers/{gpu,media,net/{ethernet,wireless}}}

# The packages' own scripts would have done these.
./busybox depmod -b root "${modules##*/}"
for program in ip{,6}tables{,-save,-restore}; do
  ln -s xtables-nft-multi "root/usr/sbin/$program"
done
echo root:x:0:0::/root:/bin/sh >root/etc/passwd
echo root:x:0: >root/etc/group
mkdir -p root/{dev,proc,root,run,share,sys,tmp,var/log}
ln -sfn ../run root/var/run

# The initramfs has the modules that it takes to mount the disk, with those that they depend on.
mkdir -p initramfs/{bin,dev,disk,proc,sys} "initramfs/${modules#root/}"
cp busybox initramfs/bin/
cp "$here/init.sh" initramfs/init
cp "$modules/modules.dep" "initramfs/${modules#root/}"
grep -E '/(virtio_pci|virtio_blk|crc32c_generic|ext4)\.ko:' "$modules/modules.dep" | tr -d : |
  (cd "$modules" && xargs -n1 cp --parents --target-directory="$OLDPWD/initramfs/${modules#root/}")
(cd initramfs && find . | ../busybox cpio -o -H newc) >initramfs.cpio

mke2fs -q -t ext4 -d root disk 8G
rm -rf root initramfs
