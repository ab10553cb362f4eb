# A throwaway MariaDB with TLS. Installed with apt if it is missing.

source scripts/certificates.sh

# Installs the client too, which the tests use with either server.
install_mariadb() {
    export PATH=$PATH:/usr/sbin
    command -v mariadbd >/dev/null && command -v openssl >/dev/null || apt_install mariadb-server openssl
    (cd "$scratch" && make_certificates . 2>openssl.log)
    files=(--no-defaults --user="$(id -un)" --datadir="$scratch/data")
}

# serve PROGRAM OPTIONS...
serve() {
    local password port client=(mariadb --no-defaults --socket="$scratch/socket" --user=root)
    password=$(openssl rand -hex 12)
    port=$(free_port)
    # The zone and the mode are unusual, so that tests can see that they change no value.
    "${isolated[@]}" "$1" "${files[@]}" "${@:2}" --socket="$scratch/socket" --bind-address=127.0.0.1 --port="$port" --skip-name-resolve \
        --ssl-cert="$scratch/server.crt" --ssl-key="$scratch/server.key" --default-time-zone=+05:30 \
        --innodb-flush-log-at-trx-commit=0 --sql-mode=STRICT_TRANS_TABLES,ANSI_QUOTES >"$scratch/log" 2>&1 &
    await "${client[@]}" -e 'select 1' || { cat "$scratch/log" >&2 && return 1; }
    "${client[@]}" -e "create user test@'%' identified by '$password'; grant all on *.* to test@'%' with grant option"
    export TRANSSHIP_TEST_MYSQL=test:$password@127.0.0.1:$port TRANSSHIP_TEST_CERTIFICATES=$scratch
}

start() {
    install_mariadb
    files+=(--innodb-log-file-size=32M)
    mariadb-install-db "${files[@]}" --skip-test-db --auth-root-authentication-method=normal >"$scratch/log" 2>&1
    serve mariadbd --debug-no-sync
}
