#!/busybox sh
# The first process of a Soft-RoCE guest. /settings names the node and its addresses.
set -e
. /settings
for module in /modules/*; do /busybox insmod "$module" || true; done  # Some need another CPU.
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox mount -t devtmpfs dev /dev
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=262144 usr /usr
export PATH=/usr/sbin:/usr/bin
/busybox chmod 755 /
/busybox hostname "$node"
ulimit -l unlimited
/usr/sbin/ip -batch /links
/usr/bin/rdma -b /devices
/usr/sbin/sshd -E /dev/console
echo listening >/dev/ttyS1
while :; do /busybox sleep 3600; done  # As process 1, reaping orphans.
