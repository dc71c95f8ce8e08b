#!/bin/busybox sh
# shellcheck shell=dash
# Process 1 of the guest that boot.sh starts. Whatever goes wrong here shows in linux.log.
set -eu
trap 'poweroff -f' EXIT
/bin/busybox --install -s /bin
export PATH=/bin:/usr/sbin HOME=/tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
ln -s /proc/self/fd /dev/fd

load() { for module; do insmod "/lib/modules/$module.ko"; done; }
load tee optee netfs 9pnet 9pnet_virtio 9p
mount -t 9p -o trans=virtio,version=9p2000.L,cache=mmap,msize=512000 host /host

ip link set lo up
if grep -qx 0x0001 /sys/bus/virtio/devices/*/device; then # virtio device type 1 is a network card
  load failover net_failover virtio_net
  ip address add 10.0.2.15/24 dev eth0
  ip link set eth0 up
fi

find /host -maxdepth 1 -name '*.ta' -exec cp {} /lib/optee_armtz/ \;
# The loader looks in /usr/lib last, so the guest's own C library comes first.
[ ! -d /host/lib ] || cp -P /host/lib/* /usr/lib/
mkdir -p /var/lib/optee-client/data/tee
tee-supplicant -d

channel() { echo "/dev/$(grep -lx "$1" /sys/class/virtio-ports/*/name | cut -d/ -f5)"; }
mkfifo /stdout /stderr
cat /stdout >"$(channel stdout)" &
cat /stderr >"$(channel stderr)" &

cd /host
setsid sh /job </dev/null >/stdout 2>/stderr &
leader=$! status=0
wait "$leader" || status=$?
# What the command left running would hold the two pipes open.
kill -KILL "-$leader" 2>/dev/null || true
wait
sync
echo "$status" >"$(channel status)"
