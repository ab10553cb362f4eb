# Two throwaway MongoDB servers: a single one, and a replica set that asks for a password and TLS.
# Installed from conda-forge if missing.

source scripts/certificates.sh

start_mongod() {
    mkdir "$scratch/$1"
    mongod --dbpath "$scratch/$1" --port "$2" --bind_ip 127.0.0.1 --nounixsocket --wiredTigerCacheSizeGB 0.25 \
        --setParameter enableTestCommands=1 "${@:3}" &>"$scratch/$1.log" &
}

start() {
    conda_install mongod mongodb
    python_install pymongo pymongo
    command -v openssl >/dev/null || apt_install openssl
    local single set password
    single=$(free_port)
    start_mongod single "$single"
    password=$(openssl rand -hex 12)
    (
        cd "$scratch"
        make_certificates .
        cat server.key server.crt >server.pem
        umask 077
        openssl rand -hex 32 >members.key
    ) 2>"$scratch/openssl.log"
    set=$(free_port)
    start_mongod set "$set" --replSet rs --keyFile "$scratch/members.key" --tlsMode requireTLS \
        --tlsCertificateKeyFile "$scratch/server.pem" --tlsCAFile "$scratch/ca.crt" --tlsAllowConnectionsWithoutCertificates
    if ! "$installs/pymongo/bin/python" - "$single" "$set" "$scratch/ca.crt" "$password" <<'END'; then
import sys, time, pymongo
single, port, authority, password = sys.argv[1:]
pymongo.MongoClient("127.0.0.1", int(single)).admin.command("ping")
client = pymongo.MongoClient("localhost", int(port), directConnection=True, tlsCAFile=authority)
client.admin.command("replSetInitiate", {"_id": "rs", "members": [{"_id": 0, "host": f"localhost:{port}"}]})
for _ in range(600):
    if client.admin.command("hello")["isWritablePrimary"]:
        break
    time.sleep(0.1)
client.admin.command("createUser", "test", pwd=password, roles=["root"])
END
        tail "$scratch"/*.log >&2
        return 1
    fi
    export TRANSSHIP_TEST_MONGODB=127.0.0.1:$single
    export TRANSSHIP_TEST_MONGODB_SET=test:$password@localhost:$set
    export TRANSSHIP_TEST_CERTIFICATES=$scratch
}
