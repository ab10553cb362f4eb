# A throwaway PostgreSQL with TLS. Installed with apt if it is missing.

source scripts/certificates.sh

postgres_bin=

# PostgreSQL refuses to run as root.
as_server() (
    cd "$scratch"
    if ((EUID == 0)); then runuser -u postgres -- "$@"; else "$@"; fi
)

find_postgres() {
    local initdb
    initdb=$(command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -1)
    [[ -x $initdb ]] && postgres_bin=$(dirname "$(realpath "$initdb")")
}

start() {
    echo "The postgres group needs the packages postgresql and openssl, and installs those that are missing."
    local missing=() password port
    find_postgres || missing+=(postgresql)
    command -v openssl >/dev/null || missing+=(openssl)
    if ((${#missing[@]})); then
        apt_install "${missing[@]}"
        find_postgres
    fi

    password=$(openssl rand -hex 12)
    echo "$password" >"$scratch/password"
    if ((EUID == 0)); then chown -R postgres "$scratch"; fi
    as_server "$postgres_bin/initdb" -D pg -U test -A scram-sha-256 --pwfile=password -E UTF8 --locale=C --no-sync \
        >/dev/null
    make_certificates pg as_server 2>"$scratch/openssl.log"
    chmod 600 "$scratch/pg/server.key"

    # Binding is the only sure test of a free port.
    for _ in 1 2 3 4 5; do
        port=$((20000 + RANDOM % 10000))
        if as_server "$postgres_bin/pg_ctl" -D pg -l log -w start \
            -o "-h 127.0.0.1 -p $port -k $scratch -c ssl=on -c fsync=off" >/dev/null; then
            export TRANSSHIP_TEST_POSTGRES=test:$password@127.0.0.1:$port
            export TRANSSHIP_TEST_CERTIFICATES=$scratch
            export PATH=$postgres_bin:$PATH
            return
        fi
    done
    cat "$scratch/log" >&2
    return 1
}

stop() {
    if [[ -f $scratch/pg/postmaster.pid ]]; then
        as_server "$postgres_bin/pg_ctl" -D pg -m immediate stop >/dev/null || true
    fi
}
