# For the scripts that run inside a test root. They change its system, so they refuse to run anywhere else.
[ -f /test/first.deb ] || [ -f /test/first.rpm ] || exit 1
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"' ERR
export PATH=/usr/sbin:/usr/bin HOME=/root
# As after `sudo -i`: the working directory is one that the services' users cannot enter.
cd /root

H=/var/lib/hubward-hub
S=/var/lib/hubward-spoke

step() { printf '\n== %s\n' "$*"; }
same() { [ "$1" = "$2" ] || { echo "Expected '$2', and got '$1'."; return 1; }; }
fails() { ! "$@"; }

# says TEXT COMMAND...: the command prints the text, whatever its exit code.
says() {
  local said
  said=$("${@:2}" 2>&1) || true
  [[ $said == *"$1"* ]] || { echo "Expected '$1' in: $said"; return 1; }
}

eventually() {
  local deadline=$((SECONDS + ${patience:-300}))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@"; return; }
    sleep 2
  done
}

join_code() { hubward spokes add "$1" | grep -o 'hw1\..*'; }
answer() { hubward query "$1" --format csv 2>/dev/null | tail -n 1 | tr -d '\r'; }
answers() { same "$(answer "$1")" "$2"; }

add_pumps() {
  mkdir -p /var/log/pumps
  printf 'timestamp,value\n2026-01-01 00:00:00,60\n2026-01-01 00:01:00,40\n2026-01-01 00:02:00,70\n' >/var/log/pumps/a.csv
  cat >$S/pipelines/pumps.yaml <<'YAML'
steps:
  - read_files: { glob: /var/log/pumps/*.csv, time: timestamp }
  - filter: value > 50
  - write: { table: plant.pumps }
YAML
}
pumps='SELECT count(*), sum(value) FROM plant.pumps'

# Takes the master key out of the hub's directory, so that it has to come from systemd.
move_master_key() {
  sed -n 's/^master_key: //p' $H/secrets.yaml | tr -d '"' >/etc/hubward/hub-secrets/master_key
  rm $H/secrets.yaml
}

# Has the image run a script once it is up, and then switch itself off.
run_at_boot() {
  cat >/etc/systemd/system/test.service <<UNIT
[Unit]
After=hubward-hub.service hubward-spoke.service
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
ExecStart=/bin/bash /test/$1
StandardOutput=tty
TTYPath=/dev/ttyS0

[Install]
WantedBy=multi-user.target
UNIT
  systemctl enable test.service
  systemctl mask serial-getty@ttyS0.service
}
