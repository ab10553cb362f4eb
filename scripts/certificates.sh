# Certificates for the test servers.

# Makes two authorities in the current folder, and the first one's certificate for a server in FOLDER:
# make_certificates FOLDER [COMMAND THAT RUNS OPENSSL...]
make_certificates() {
    local request=("${@:2}" openssl req -x509 -newkey rsa:2048 -nodes -days 2)
    "${request[@]}" -subj /CN=ca -keyout ca.key -out ca.crt
    "${request[@]}" -subj /CN=stranger -keyout stranger.key -out stranger.crt
    # It names localhost and not 127.0.0.1, so that tests can see a wrong name refused.
    "${request[@]}" -subj /CN=localhost -CA ca.crt -CAkey ca.key -keyout "$1/server.key" -out "$1/server.crt" \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
}
