# No server: systemd's own checker, for the unit that `transship service` prints. Installed if it is missing.

start() {
    command -v systemd-analyze >/dev/null || apt_install systemd
}
