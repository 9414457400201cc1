#!/bin/busybox sh
# shellcheck shell=sh
# Makes a node of the guest. It runs only there, as process 1, with the test's files in /share.
set -eu
[ $$ = 1 ] || { echo "boot.sh: this is only for the guest's first process" >&2 && exit 1; }

/bin/busybox mkdir /busybox
/bin/busybox --install -s /busybox
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount --make-rshared /
/sbin/modprobe -a virtio_net overlay br_netfilter veth nf_conntrack

hostname localhost
echo '127.0.0.1 localhost' >/etc/hosts
: >/etc/resolv.conf
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
# QEMU drops what goes this way. A packet needs a route before iptables can redirect it to a pod.
ip route add default via 10.0.2.2

mkdir -p /etc/cni/net.d
cp /share/network.conflist /etc/cni/net.d/
cp /share/kubelet /share/kube-proxy /usr/bin/

# In the root cgroup, each busy thread of the daemons would outweigh all pods together, and on a slow
# processor the pods would then fail their probes.
mkdir /sys/fs/cgroup/daemons
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
echo 30 >/sys/fs/cgroup/daemons/cpu.weight
echo $$ >/sys/fs/cgroup/daemons/cgroup.procs

containerd --log-level warn --config /share/containerd.toml &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for image in /share/*.oci.tar; do
  ctr --connect-timeout 5m --namespace k8s.io images import "$image"
done

kube-proxy --kubeconfig /share/kubeconfig --hostname-override localhost --conntrack-max-per-core 0 &
# When the kubelet ends so does this process, and with it the guest.
kubelet --kubeconfig /share/kubeconfig --config /share/kubelet.yaml --node-ip 10.0.2.15 \
  --housekeeping-interval 1m
