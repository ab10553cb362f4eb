# PostgreSQL for a shared state, with MinIO and MongoDB as further destinations.

start() {
    source scripts/servers/postgres.sh
    start
    local server
    for server in minio mongodb; do
        mkdir "$scratch/$server"
        # shellcheck source=/dev/null
        source "scripts/servers/$server.sh"
        scratch=$scratch/$server start
    done
}
