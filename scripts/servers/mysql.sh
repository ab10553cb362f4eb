# A throwaway MariaDB with TLS. Installed with apt if it is missing.

source scripts/certificates.sh

start() {
    export PATH=$PATH:/usr/sbin
    command -v mariadbd >/dev/null && command -v openssl >/dev/null || apt_install mariadb-server openssl
    local password port
    local server=(--no-defaults --user="$(id -un)" --datadir="$scratch/data" --innodb-log-file-size=32M)
    local client=(mariadb --no-defaults --socket="$scratch/socket")
    password=$(openssl rand -hex 12)
    port=$(free_port)
    (cd "$scratch" && make_certificates . 2>openssl.log)
    mariadb-install-db "${server[@]}" --skip-test-db >"$scratch/log" 2>&1
    # The zone and the mode are unusual, so that tests can see that they change no value.
    mariadbd "${server[@]}" --socket="$scratch/socket" --bind-address=127.0.0.1 --port="$port" --skip-name-resolve \
        --ssl-cert="$scratch/server.crt" --ssl-key="$scratch/server.key" --default-time-zone=+05:30 \
        --innodb-flush-log-at-trx-commit=0 --debug-no-sync --sql-mode=STRICT_TRANS_TABLES,ANSI_QUOTES >"$scratch/log" 2>&1 &
    await "${client[@]}" -e 'select 1' || { cat "$scratch/log" >&2 && return 1; }
    "${client[@]}" -e "grant all on *.* to test@'%' identified by '$password' with grant option"
    export TRANSSHIP_TEST_MYSQL=test:$password@127.0.0.1:$port TRANSSHIP_TEST_CERTIFICATES=$scratch
}
