# Prepares an image with the spoke's package, and has it run upgrade.sh once it is up.
. /test/common.sh

dpkg -i /test/spoke.deb
mkdir /etc/systemd/system/hubward-upgrade.service.d
printf '[Service]\nEnvironment=READY_WITHIN_SEC=240\n' >/etc/systemd/system/hubward-upgrade.service.d/quick.conf
run_at_boot upgrade.sh
