# One part runs at each start of the PC.
. /test/spoke.sh

DISK=/dev/vdb STICK=/dev/vdc TANG=http://127.0.0.1
recipe() { . "/test/recipe/$1"; }

encrypt() {
  step "The recipe: $1"
  recipe "Make the volume" >/run/said
  grep -Eo '([a-z]{8}-){7}[a-z]{8}' /run/said | tr -d '\n' >/root/recovery.key
  recipe "Move the spoke onto it"
  test ! -e $S.plain
  recipe "$1"
  recipe Finish
  echo seen-in-the-clear >$S/marker
}

stays_locked() {
  step "Without its key it stays locked, the spoke stays stopped, and nothing is written beneath"
  fails running
  test ! -e /dev/mapper/hubward
  fails touch $S/file
  same "$(ls -A $S)" ""
}

recover_and_undo() {
  eventually systemctl is-failed systemd-cryptsetup@hubward
  stays_locked
  step "The recovery key opens it"
  recipe "If it stays locked" </root/recovery.key
  running
  systemctl stop hubward-spoke
  rm $S/marker
  cp -a $S /root/spoke
  umount $S
  cryptsetup close hubward
  chattr -i $S && rmdir $S && mv /root/spoke $S
  sed -i /hubward/d /etc/fstab /etc/crypttab
  systemctl daemon-reload
}

# Before the first start. Node is slow to emulate, so until the last one the unit runs a stand-in for the daemon.
stand_in=/etc/systemd/system/hubward-spoke.service.d/stand-in.conf
prepare() {
  join_hub
  collect
  mkdir -p ${stand_in%/*}
  printf '[Service]\nType=exec\nWatchdogSec=0\nExecStart=\nExecStart=sleep infinity\n' >$stand_in
}

set_up_tpm() {
  eventually running
  encrypt "With a TPM"
}

with_key() {
  step "It unlocks by itself, and the spoke starts"
  eventually running
  systemctl is-active hubward-upgrade.path
  same "$(findmnt --noheadings --output SOURCE $S)" /dev/mapper/hubward
  fails says "ordering cycle" journalctl --boot >/dev/null
}

other_tpm() {
  recover_and_undo
  encrypt "With a key on a stick"
}

no_stick() {
  recover_and_undo
  systemctl start tangd.socket
  encrypt "With a server on the network"
  systemctl disable tangd.socket
  rm $stand_in
}

late_server() {
  eventually systemctl is-active clevis-luks-askpass.service
  sleep 20
  stays_locked
  systemctl start tangd.socket
  with_key
  send_ashore
  . /test/stacks.sh
}

"$1"
passed
