#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process. It mounts the disk and the test's folder, and hands over to boot.sh.
set -eu

/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
modprobe -a virtio_pci virtio_blk crc32c_generic ext4
mount -t ext4 /dev/vda /disk
for folder in /proc /sys /dev; do
  mount --move $folder /disk$folder
done

chroot /disk /sbin/depmod
chroot /disk /sbin/modprobe -a 9p 9pnet_virtio
mount -t 9p -o ro,trans=virtio,msize=512000 share /disk/share
exec switch_root /disk /bin/busybox sh /share/boot.sh
