# A throwaway RabbitMQ with TLS, and pika as the other end. It starts again when a test kills it.

make_certificates() (
    cd "$scratch"
    request=(openssl req -x509 -newkey rsa:2048 -nodes -days 2)
    leaf=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
    "${request[@]}" -subj /CN=ca -keyout ca.key -out ca.crt
    "${request[@]}" -subj /CN=localhost "${leaf[@]}" -addext subjectAltName=DNS:localhost -keyout server.key -out server.crt
    "${request[@]}" -subj /CN=client "${leaf[@]}" -keyout client.key -out client.crt
)

start() {
    local server=/usr/lib/rabbitmq/bin/rabbitmq-server port tls_port password
    [[ -x $server ]] || apt_install rabbitmq-server
    command -v openssl >/dev/null || apt_install openssl
    python_install queues pika confluent-kafka fastavro
    make_certificates 2>/dev/null
    port=$(free_port) tls_port=$(free_port)
    password=$(python3 -c 'import secrets; print(secrets.token_hex(12))')
    cat >"$scratch/rabbitmq.conf" <<END
listeners.tcp.1 = 127.0.0.1:$port
listeners.ssl.1 = 127.0.0.1:$tls_port
distribution.listener.interface = 127.0.0.1
ssl_options.cacertfile = $scratch/ca.crt
ssl_options.certfile = $scratch/server.crt
ssl_options.keyfile = $scratch/server.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
default_user = test
default_pass = $password
END
    ERL_EPMD_PORT=$(free_port)
    export ERL_EPMD_PORT
    epmd -address 127.0.0.1 &
    local settings=(HOME="$scratch" RABBITMQ_NODENAME=test@localhost RABBITMQ_DIST_PORT="$(free_port)"
        RABBITMQ_MNESIA_BASE="$scratch/data" RABBITMQ_LOG_BASE="$scratch/logs" RABBITMQ_PID_FILE="$scratch/pid"
        RABBITMQ_CONFIG_FILE="$scratch/rabbitmq.conf" RABBITMQ_ENABLED_PLUGINS_FILE="$scratch/plugins")
    while [[ ! -e $scratch/stopping ]]; do env "${settings[@]}" $server || sleep 0.2; done &>"$scratch/log" &
    export TRANSSHIP_TEST_RABBITMQ=amqp://test:$password@127.0.0.1:$port
    export TRANSSHIP_TEST_RABBITMQ_TLS=amqps://test:$password@localhost:$tls_port
    export TRANSSHIP_TEST_RABBITMQ_FOLDER=$scratch TRANSSHIP_TEST_QUEUES_PYTHON=$installs/queues/bin/python
    local connect='import pika, sys; pika.BlockingConnection(pika.URLParameters(sys.argv[1])).close()'
    if ! await "$TRANSSHIP_TEST_QUEUES_PYTHON" -c "$connect" "$TRANSSHIP_TEST_RABBITMQ"; then
        cat "$scratch/log" >&2
        return 1
    fi
}

stop() {
    touch "$scratch/stopping"
    [[ ! -s $scratch/pid ]] || kill -9 "$(<"$scratch/pid")" || true
}
