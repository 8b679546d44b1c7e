. /test/common.sh

setting() { sed -n "s/^$2=//p" "/usr/lib/systemd/system/$1.service"; }

# Runs a unit's own command line as its own user, as systemd would.
start() {
  local user
  user=$(setting "$1" User)
  (cd "$(setting "$1" WorkingDirectory)" && umask "$(setting "$1" UMask)" &&
    exec env -i PATH=$PATH setpriv --reuid="$user" --regid="$user" --init-groups --no-new-privs $(setting "$1" ExecStart)) &
  eventually test -S "/var/lib/$1/state/hubward.sock"
}
stop() { kill $(jobs -p) && wait; }
all_owned() { same "$(find $H ! -user hubward-hub; find $S ! -user hubward-spoke ! -name pumps.yaml)" ""; }
enabled() { test -L "/etc/systemd/system/multi-user.target.wants/$1.service"; }

step "It installs with no network and no Node"
fails command -v node
dpkg -i /test/first.deb
same "$(dpkg --verify hubward)" ""
for unit in hubward-hub hubward-spoke hubward-join hubward-upgrade; do enabled $unit; done
same "$(systemd-analyze verify hubward-{hub,spoke,join,upgrade}.service hubward-upgrade.path media-hubward.mount --man=no 2>&1)" ""
for role in hub spoke; do systemd-analyze security --offline=true --threshold=20 hubward-$role.service | tail -n 1; done

step "Commands find the service's directory, even one that was deleted"
rm -r $H
says "in $H." hubward init hub --id shore
says "hub shore" hubward status

step "A device joins from its boot partition"
join_code ship-1 >/boot/hubward-join.txt
$(setting hubward-join ExecStart)
test ! -e /boot/hubward-join.txt
says which_node hubward status
says "Run the command with sudo" setpriv --reuid=nobody --regid=nogroup --clear-groups hubward outbox

step "The units' own command lines do the main job"
add_pumps
start hubward-hub
start hubward-spoke
hubward --dir $S run pumps
eventually answers "$pumps" 2,130
for dir in $H $S; do hubward --dir $dir doctor; done
all_owned

step "Another user hands over a file that only it could read"
useradd --groups hubward-spoke logger
setpriv --reuid=logger --regid=logger --init-groups sh -c "umask 077; mkdir $S/data/logs; echo hi >$S/data/logs/a.txt"
hubward sync
same "$(hubward artifacts get ship-1/logs/a.txt)" hi
setpriv --reuid=hubward-spoke --regid=hubward-spoke --init-groups rm -r $S/data/logs
stop

step "With no daemon, sudo has the service's variables and secrets, and leaves it every file"
move_master_key
echo HUBWARD_QUERY_MEMORY=700MB >>/etc/hubward/hub.env
says 700MB hubward --dir $H config show
answers "$pumps" 2,130
mv /etc/hubward/hub-secrets/master_key /root
says missing_secret hubward spokes list
(umask 077 && echo "master_key: $(cat /root/master_key)" >$H/secrets.yaml)

step "doctor finds a file that root left, and its remedy works"
remedy=$(hubward --dir $H doctor 2>&1 | sed -n 's/^ *Run: //p' || true)
eval "${remedy//sudo /}"
hubward --dir $H doctor
hubward --dir $S config set sync.heartbeat 7m
all_owned

step "An upgrade keeps edited settings, data, and a disabled unit"
systemctl disable hubward-join
dpkg -i /test/second.deb
grep -q 700MB /etc/hubward/hub.env
grep -q 7m $S/hubward.yaml
fails enabled hubward-join
printf '2026-01-01 00:03:00,80\n' >>/var/log/pumps/a.csv
start hubward-hub
start hubward-spoke
hubward --dir $S run pumps
eventually answers "$pumps" 3,210
stop

step "The spoke's package takes over, and works without DuckDB"
dpkg -i /test/spoke.deb
dpkg --purge hubward
test ! -e /usr/lib/hubward/node_modules/@duckdb
enabled hubward-spoke
printf '2026-01-01 00:04:00,90\n' >>/var/log/pumps/a.csv
says "1 artifact" hubward --dir $S run pumps

step "A purge keeps the data"
dpkg --purge hubward-spoke
test ! -e /usr/lib/hubward
fails enabled hubward-spoke
test -s $S/state/hubward.db
test -s $H/state/hubward.db

echo "All passed."
