# Upgrades from a hub, with the real packages and the real dpkg. It runs in a chroot, and under a booted systemd.
. /test/common.sh

shore() { /opt/shore/usr/lib/hubward/node /opt/shore/usr/lib/hubward/dist/src/main.js --dir /srv/shore "$@"; }
answer() { shore query "$1" --format csv 2>/dev/null | tail -n 1 | tr -d '\r'; }
installed() { dpkg-query --show --showformat '${Version} ${db:Status-Status}' hubward-spoke; }
phase() { grep -q "\"phase\":\"$1\"" /var/lib/hubward-upgrade/progress; }
reported() { hubward sync >/dev/null && says "$1" shore orders upgrade --json; }
only_settings_differ() { same "$(dpkg --verify hubward-spoke)" "??5?????? c /etc/hubward/spoke.env"; }
write() {
  /opt/shore/usr/lib/hubward/node -e 'fetch(process.argv[1], { method: "POST", body: process.argv[2],
    headers: { authorization: `Token ${process.argv[3]}` } }).then(({ status }) => console.log(status))' \
    "http://127.0.0.1:8471/api/v2/write?bucket=plant" "$1" "$token"
}

if [ -d /run/systemd/system ]; then
  # dpkg is slow on an emulated processor.
  patience=1200
  trap 'journalctl --no-pager --lines 60 --unit "hubward-*"' EXIT
  cut_power() {
    systemctl kill --signal=KILL hubward-upgrade
    systemctl restart hubward-upgrade
  }
else
  . /test/no-systemd.sh
fi

step "A device pins the release key, and the spoke's user cannot"
[ -d /usr/lib/hubward ] || dpkg -i /test/spoke.deb
shore init hub --id shore >/dev/null
shore serve >/dev/null 2>&1 &
shore spokes add ship-1 | grep -o 'hw1\..*' | hubward init spoke --join -
hubward release trust "$(grep -o 'hubward-release:[^"]*' /test/release.key)"
fails setpriv --reuid=hubward-spoke --regid=hubward-spoke --init-groups touch /etc/hubward/release-keys{,.new} 2>/dev/null
printf 'HUBWARD_DEPLOY_ENABLED=true\nHUBWARD_LISTEN=127.0.0.1:8471\n' >>/etc/hubward/spoke.env
hubward config set deploy.allow '[upgrade]'
token=$(hubward tokens add logger --level write --json | grep -o '"token":"[^"]*' | cut -d'"' -f4)
add_pumps
systemctl start hubward-spoke
eventually says 204 write "tank level=1 1"
hubward run pumps
hubward sync
answers "$pumps" 2,130
first=$(installed)

step "A version that ruins the state and never becomes ready is rolled back"
same "$(write "tank level=2 2")" 204
shore upgrade /test/broken.deb --spoke ship-1 --base /test/spoke.deb
hubward sync || true
eventually phase trial
eventually grep -q ruined $S/state/hubward.db
eventually phase reverted
eventually reported '"state":"reverted"'
shore orders upgrade
same "$(installed)" "$first"
only_settings_differ
test ! -e /usr/lib/hubward/only-in-broken

step "A good version goes in, though the installer is killed while dpkg unpacks it"
same "$(write "tank level=4 3")" 204
shore upgrade /test/good.deb --spoke ship-1
hubward sync || true
eventually phase installing
until [ -e /usr/lib/hubward/node.dpkg-new ]; do phase installing && sleep 0.1; done
cut_power
eventually phase applied
grep -q '"interruptions":1' /var/lib/hubward-upgrade/progress
eventually reported '"state":"applied"'
shore orders upgrade
same "$(installed)" "9.0.2-1 installed"
same "$(hubward --version)" 9.0.2
only_settings_differ
grep -q 8471 /etc/hubward/spoke.env
eventually test ! -e /usr/lib/hubward-upgrade

step "No row is lost or doubled, and the ledger has not forked"
printf '2026-01-01 00:03:00,80\n' >>/var/log/pumps/a.csv
hubward run pumps
hubward sync
answers "$pumps" 3,210
answers "SELECT count(*), sum(level)::INT FROM plant.tank" 3,7
fails says '"kind":"fork"' hubward ledger --json >/dev/null
hubward verify
same "$(find $S ! -user hubward-spoke ! -name pumps.yaml)" ""

step "The installer refuses a lower version that the spoke's user hands it"
/opt/shore/usr/lib/hubward/node -p 'JSON.stringify({ attempt: "0".repeat(16), release: fs.readFileSync(0, "utf8") })' \
  </test/broken.deb.sig | setpriv --reuid=hubward-spoke --regid=hubward-spoke --init-groups dd status=none of=$S/upgrade/request
eventually grep -q "9.0.1-1 is lower than 9.0.2-1" /var/lib/hubward-upgrade/progress

trap - EXIT
echo "All passed."
