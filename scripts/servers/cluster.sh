# A private network for a scheduler and two executors, each in a namespace of its own, with PostgreSQL and MinIO.
# The tests start and kill the three processes. The whole group runs in a namespace that has no way to the host's network.

group_arguments=("$@")
subnet=10.50.0

# Installs and builds while there is a network, and runs the group again without one.
leave_host_network() {
    conda_install minio minio-server
    source scripts/servers/postgres.sh
    local missing=() package isolate=(unshare --net)
    find_postgres || missing+=(postgresql)
    for package in curl:curl ip:iproute2 nsenter:util-linux openssl:openssl socat:socat; do
        command -v "${package%:*}" >/dev/null || missing+=("${package#*:}")
    done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
    cargo test --workspace --all-features --test it -- --list >/dev/null
    ((EUID == 0)) || isolate+=(--user --map-current-user --keep-caps)
    TRANSSHIP_TEST_NODES=pending "${isolate[@]}" scripts/test "${group_arguments[@]}"
    exit
}

has_own_network() {
    [[ $(readlink "/proc/$1/ns/net") != $(readlink /proc/self/ns/net) ]]
}

# Adds a machine to the bridge, on whose loopback the servers seem to be: add_node NUMBER PORT...
add_node() {
    unshare --net sleep infinity &
    local holder=$! address=$subnet.$1 port
    local inside=(nsenter "--net=/proc/$holder/ns/net")
    await has_own_network $holder
    ip link add "node$1" master cluster up type veth peer name eth0 netns $holder
    "${inside[@]}" ip address add "$address/24" dev eth0
    "${inside[@]}" ip link set eth0 up
    "${inside[@]}" ip link set lo up
    for port in "${@:2}"; do
        "${inside[@]}" socat "TCP-LISTEN:$port,bind=127.0.0.1,fork,backlog=128,nodelay" "TCP:$subnet.1:$port,nodelay" 2>/dev/null &
    done
    TRANSSHIP_TEST_NODES+=" $holder@$address"
}

# Makes NAME.crt and NAME.key, which name the scheduler's address: certify NAME AUTHORITY
certify() {
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$1" -CA "$2.crt" -CAkey "$2.key" \
        -keyout "$1.key" -out "$1.crt" -addext "subjectAltName=IP:$subnet.2" -addext basicConstraints=CA:FALSE
}

start() {
    [[ -v TRANSSHIP_TEST_NODES ]] || leave_host_network
    ip link set lo up
    ip link add cluster up type bridge
    ip address add $subnet.1/24 dev cluster

    source scripts/servers/postgres.sh
    start
    mkdir "$scratch/minio"
    source scripts/servers/minio.sh
    scratch=$scratch/minio start
    (cd "$scratch" && certify member ca && certify outsider stranger) 2>>"$scratch/openssl.log"

    local ports=("${TRANSSHIP_TEST_POSTGRES##*:}" "${TRANSSHIP_TEST_MINIO##*:}") port node
    for port in "${ports[@]}"; do
        socat "TCP-LISTEN:$port,bind=$subnet.1,fork,backlog=128,nodelay" "TCP:127.0.0.1:$port,nodelay" 2>/dev/null &
    done
    # The tests spend much of their time waiting for a loss to be noticed.
    export RUST_TEST_THREADS=${RUST_TEST_THREADS:-4} TRANSSHIP_TEST_NODES=
    for node in 2 3 4; do
        add_node $node "${ports[@]}"
    done
}
