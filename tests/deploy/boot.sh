#!/bin/sh
# Becomes systemd, with the units in the folder $1 and no others. sandbox.py runs this script as
# PID 1 of new namespaces, so every mount here is private and ends with that process.
set -eu
units=$1
[ $$ = 1 ] || { echo "this must be PID 1 of its own namespaces" >&2; exit 1; }

mount -n -t tmpfs -o mode=755 tmpfs /run
mkdir /run/dev /run/empty /run/home /run/systemd
cp -r "$units" /run/units
mv /run/units/system.conf.d /run/systemd/

# No console, clock or disk: only the devices that every program expects.
mount -n -t tmpfs -o mode=755 tmpfs /run/dev
for device in null zero random urandom; do
  touch "/run/dev/$device"
  mount -n --bind "/dev/$device" "/run/dev/$device"
done
mount -n --move /run/dev /dev

# The account that the unit's instructions create.
{ cat /etc/passwd; echo "minutely:x:64123:64123::/run/home:/bin/sh"; } >/run/passwd
{ cat /etc/group; echo "minutely:x:64123:"; } >/run/group
mount -n --bind /run/passwd /etc/passwd
mount -n --bind /run/group /etc/group
chown minutely: /run/home
mount -n -t tmpfs -o mode=755 tmpfs /var/lib

# As PID 1, systemd would tune the kernel and write to /etc.
mount -n --bind -o ro /proc/sys /proc/sys
mount -n -t sysfs -o ro sysfs /sys
mount -n -t cgroup2 cgroup2 /sys/fs/cgroup # The top of this tree is the sandbox's own group.
mount -n -o remount,bind,ro /

exec setpriv --bounding-set -sys_time,-sys_module,-sys_boot,-sys_rawio,-mknod,-syslog \
  env -i container=minutely-test SYSTEMD_UNIT_PATH=/run/units \
  SYSTEMD_GENERATOR_PATH=/run/empty SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/empty \
  /lib/systemd/systemd --system --unit=test.target --log-target=null --show-status=no
