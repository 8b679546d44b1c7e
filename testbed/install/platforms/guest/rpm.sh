. /test/spoke.sh

# No systemd runs in a chroot. Units are really enabled, and what would start or stop one is written down.
mkdir -p /run/systemd/system /run/bin
mv /usr/bin/systemctl /run/bin/systemctl
cat >/usr/bin/systemctl <<'SCRIPT'
#!/bin/sh
case " $* " in
" start "* | " stop "* | " restart "*) echo "$*" >>/run/asked ;;
" daemon-reload "*) ;;
*" is-active "*) exit 3 ;;
*) SYSTEMD_OFFLINE=1 exec /run/bin/systemctl "$@" ;;
esac
SCRIPT
chmod +x /usr/bin/systemctl
asked() { same "$(paste -sd, /run/asked)" "$1" && rm /run/asked; }
starts="start hubward-upgrade.path,restart hubward-spoke.service"

# Debian's rpm knows nothing of what dpkg installed, so what the package requires is checked below.
rpm() { command rpm --dbpath /var/lib/rpm "$@"; }
change() {
  rpm --force-debian --nodeps "$@" 2>&1 | tee /run/said
  # A scriptlet that fails may be only a warning to rpm.
  fails grep scriptlet /run/said
}

step "It requires systemd and the C and C++ libraries, and nothing else"
{ rpm --force-debian --install --test /test/first.rpm 2>&1 || true; } | sed -n 's/^\s*\([^( ]*\).* is needed by .*/\1/p' | sort -u | tee /run/requires
grep -qx systemd /run/requires
same "$(grep -Evx 'rtld|/bin/sh|systemd|(ld-linux-x86-64|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so\.[0-9]' /run/requires || true)" ""

step "It installs, and a spoke collects"
change --install /test/first.rpm
asked "$starts"
same "$(rpm --verify --nodeps hubward-spoke)" ""
same "$(stat --format '%U %a' $S /etc/hubward/spoke.env | xargs)" "hubward-spoke 750 root 600"
for unit in hubward-spoke hubward-join; do systemctl is-enabled $unit; done
join_hub
collect

step "An upgrade stops the service first and starts it last, and keeps edited settings and a disabled unit"
systemctl disable hubward-join
change --upgrade /test/second.rpm
asked "stop hubward-spoke.service,$starts"
same "$(rpm --query --queryformat '%{RELEASE}' hubward-spoke)" 2
grep -q SYNC_ENABLED=false /etc/hubward/spoke.env
fails systemctl is-enabled hubward-join
systemctl is-enabled hubward-spoke
collect

step "Removal stops the service, and keeps the data and the edited settings"
change --erase hubward-spoke
asked "stop hubward-spoke.service,stop hubward-upgrade.path hubward-upgrade.service"
test ! -e /usr/lib/hubward
same "$(find /etc/systemd/system -name 'hubward*')" ""
grep -q SYNC_ENABLED=false /etc/hubward/spoke.env.rpmsave

step "Installed again, it has that data"
change --install /test/second.rpm
systemctl is-enabled hubward-spoke
send_ashore
passed
