# A throwaway MinIO, which speaks S3. Installed from conda-forge if it is missing.

start() {
    conda_install minio minio-server
    command -v curl >/dev/null || apt_install curl
    local port password
    port=$(free_port)
    password=$(python3 -c 'import secrets; print(secrets.token_hex(12))')
    MINIO_ROOT_USER=test MINIO_ROOT_PASSWORD=$password MINIO_UPDATE=off MINIO_BROWSER=off \
        "${isolated[@]}" minio server "$scratch/s3" --certs-dir "$scratch/certs" --address "127.0.0.1:$port" &>"$scratch/log" &
    if ! await "${isolated[@]}" curl -f --noproxy '*' "http://127.0.0.1:$port/minio/health/cluster"; then
        cat "$scratch/log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_MINIO=test:$password@127.0.0.1:$port
}
