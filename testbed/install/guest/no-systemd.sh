# Plays systemd in a chroot, for the spoke's and the installer's units. Each runs its unit's own command line.
mkdir -p /usr/local/sbin
PATH=/usr/local/sbin:$PATH

cat >/usr/local/sbin/systemctl <<'SCRIPT'
#!/bin/bash
pid=$(cat /run/spoke.pid 2>/dev/null)
case $1 in
show) echo 0 ;;
stop) if kill "$pid" 2>/dev/null; then tail --pid="$pid" --sleep-interval=0.1 -f /dev/null; fi ;;
start)
  kill -0 "$pid" 2>/dev/null && exit
  cd /var/lib/hubward-spoke && umask 027
  setsid env -i PATH=/usr/bin $(grep ^HUBWARD /etc/hubward/spoke.env) \
    setpriv --reuid=hubward-spoke --regid=hubward-spoke --init-groups --no-new-privs \
    $(sed -n 's/^ExecStart=//p' /usr/lib/systemd/system/hubward-spoke.service) >>/var/log/spoke.log 2>&1 </dev/null &
  echo $! >/run/spoke.pid
  ;;
esac
SCRIPT
chmod +x /usr/local/sbin/systemctl
trap 'tail -n 30 /var/log/spoke.log' EXIT

while sleep 2; do
  [ -e $S/upgrade/request ] || [ -e /usr/lib/hubward-upgrade ] || continue
  # A session of its own holds all that it starts, as a unit's control group would.
  READY_WITHIN_SEC=45 setsid sh -c "echo \$\$ >/run/installer.pid
    exec $(sed -n 's/^ExecStart=//p' /usr/lib/systemd/system/hubward-upgrade.service)" || true
done &

cut_power() {
  local session
  session=$(cat /run/installer.pid)
  kill -KILL $(cat /proc/[0-9]*/stat 2>/dev/null | awk -v session="$session" '$6 == session { print $1 }')
}
