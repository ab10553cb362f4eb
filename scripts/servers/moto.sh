# A throwaway moto, which stands in for AWS KMS. Installed with pip if it is missing.

start() {
    export PATH=$PATH:$installs/moto/bin
    if ! command -v moto_server >/dev/null; then
        python3 -m venv "$installs/moto"
        "$installs/moto/bin/pip" install -q 'moto[server]'
    fi
    command -v curl >/dev/null || apt_install curl
    local port
    port=$(free_port)
    moto_server -H 127.0.0.1 -p "$port" &>"$scratch/log" &
    if ! await curl -f --noproxy '*' "http://127.0.0.1:$port/moto-api/"; then
        cat "$scratch/log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_MOTO=http://127.0.0.1:$port
}
