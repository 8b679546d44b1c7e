# Runs under a real systemd, udev and kernel, so the units' sandboxes are in force.
. /test/common.sh
trap 'journalctl --no-pager --lines 40 --unit "hubward-*" --unit media-hubward.mount' EXIT

property() { systemctl show --value --property "$2" "$1"; }
# To the kernel, this is the drive being pulled out (0) or plugged in (1).
plug() { echo "$1" >"$(dirname "$(grep -l 'QEMU USB HARDDRIVE' /sys/bus/usb/devices/*/product)")/authorized"; }

step "The first start joins, and both services report that they are ready"
test ! -e /boot/firmware/hubward-join.txt
systemctl is-active hubward-hub hubward-spoke
says "spoke ship-1, serving on" property hubward-spoke StatusText

step "Pipelines, delivery and SQL work in the sandbox, with the master key as a credential"
add_pumps
printf 'steps:\n  - read_system: {}\n  - write: { table: plant.system }\n' >$S/pipelines/system.yaml
sudo hubward --dir $S run pumps
sudo hubward --dir $S run system
eventually answers "$pumps" 2,130
eventually answers "SELECT count(memory_used_bytes) FROM plant.system" 1
for dir in $H $S; do sudo hubward --dir $dir doctor; done

step "A link is chosen by its interface"
sudo hubward --dir $S config set links '[{name: local, interface: lo}]'
systemctl restart hubward-spoke
says "link     local (http://127.0.0.1:8470): ready" sudo hubward --dir $S status
echo HUBWARD_SYNC_ENABLED=false >>/etc/hubward/spoke.env
systemctl restart hubward-spoke

for format in "mkfs.vfat -I -n" "mkfs.exfat -L"; do
  step "A drive from $format HUBWARD is mounted, and both services write to it"
  eventually test -b /dev/sda
  systemctl stop media-hubward.mount
  wipefs --quiet --all /dev/sda
  $format HUBWARD /dev/sda >/dev/null
  plug 0
  eventually test ! -b /dev/sda
  name=${format%% *}.txt
  echo "$format" >$S/data/"$name"
  plug 1
  eventually mountpoint /media/hubward
  findmnt /media/hubward
  sudo hubward drive init /media/hubward
  eventually test -s $H/data/ship-1/"$name"
  eventually says " 0 pending, 0 in flight, 0 exported" sudo hubward --dir $S status
  cat /media/hubward/report-*.txt
  plug 0
  eventually fails mountpoint /media/hubward
  eventually fails grep /media/hubward "/proc/$(property hubward-spoke MainPID)/mounts"
  plug 1
  eventually mountpoint /media/hubward
done

step "The watchdog leaves a healthy daemon alone, and replaces one that hangs"
same "$(property hubward-spoke NRestarts)" 0
systemctl kill --kill-whom=main --signal=STOP hubward-spoke
eventually says 1 property hubward-spoke NRestarts
eventually systemctl is-active hubward-spoke
says "Watchdog timeout" journalctl --unit hubward-spoke

step "An upgrade starts the services again"
before=$(property hubward-hub MainPID)
dpkg -i /test/second.deb
systemctl is-active hubward-hub hubward-spoke
fails same "$(property hubward-hub MainPID)" "$before" >/dev/null
answers "$pumps" 2,130
fails says "cannot notify" journalctl --unit "hubward-*" >/dev/null

trap - EXIT
echo "All passed."
