# What Debian's maintainer scripts need of its two helpers. This goes before each of them in an rpm.

deb_systemd_invoke() {
  [ "$1" = stop ] || systemctl --quiet is-enabled "$2" || systemctl --quiet is-active "$2" || return 0
  systemctl "$@"
}

# A unit is enabled the first time that it is seen, and is the admin's from then on.
deb_systemd_helper() {
  seen=/var/lib/systemd/hubward-units
  [ "$1" != --quiet ] || shift
  case $1 in
  was-enabled) [ ! -e "$seen/$2" ] ;;
  enable) systemctl --quiet --no-reload enable "$2" && mkdir -p $seen && : >"$seen/$2" ;;
  purge)
    shift
    for unit; do rm -f /etc/systemd/system/*.wants/"$unit" "$seen/$unit"; done
    rmdir $seen 2>/dev/null || true
    ;;
  esac
}
