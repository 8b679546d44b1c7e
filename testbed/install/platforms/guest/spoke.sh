# For the scripts that run a spoke with no network.
. /test/common.sh
trap 'journalctl --no-pager --boot --lines 60' EXIT
export PATH=$PATH:/sbin:/bin SYSTEMD_PAGER= SYSTEMD_COLORS=0
patience=1200

passed() {
  trap - EXIT
  echo "All passed."
}
running() { systemctl --quiet is-active hubward-spoke; }

join_hub() {
  hubward init spoke --join - </test/join.txt >/dev/null
  echo HUBWARD_SYNC_ENABLED=false >>/etc/hubward/spoke.env
  printf 'steps:\n  - read_files: { glob: /var/log/notes.csv }\n  - write: { table: plant.notes }\n' >$S/pipelines/notes.yaml
  echo note >/var/log/notes.csv
}

# Stores one more row.
collect() {
  echo "row-$(wc -l </var/log/notes.csv)" >>/var/log/notes.csv
  says "1 artifact" hubward run notes
}

send_ashore() {
  install --directory --mode=777 /media/usb
  hubward export /media/usb
}
