# Prepares an image as a fleet's admin would, and has it run booted.sh once it is up.
. /test/common.sh

dpkg -i /test/first.deb
hubward init hub --id shore >/dev/null
mkdir /boot/firmware
join_code ship-1 >/boot/firmware/hubward-join.txt
move_master_key

for role in hub spoke; do
  echo HUBWARD_BUNDLES_AUTO=true >>/etc/hubward/$role.env
done
mkdir /etc/systemd/system/hubward-spoke.service.d
printf '[Service]\nWatchdogSec=45s\n' >/etc/systemd/system/hubward-spoke.service.d/quick.conf

run_at_boot booted.sh
