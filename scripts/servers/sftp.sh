# A throwaway OpenSSH. Installed with apt if it is missing.

start() {
    [[ -x /usr/sbin/sshd && -n $(compgen -G '/usr/lib/*/libnss_wrapper.so') ]] && command -v openssl >/dev/null ||
        apt_install openssh-server libnss-wrapper openssl
    as_root mkdir -p /run/sshd
    local port password
    port=$(free_port)
    password=$(openssl rand -hex 12)
    ssh-keygen -qt ed25519 -N '' -f "$scratch/host"
    ssh-keygen -qt ecdsa -N '' -f "$scratch/second_host"
    ssh-keygen -qt ed25519 -N '' -f "$scratch/id"
    ssh-keygen -qt rsa -b 2048 -a 1 -N 'open sesame' -f "$scratch/locked"
    cat "$scratch"/{id,locked}.pub >"$scratch/authorized"
    echo "[127.0.0.1]:$port $(<"$scratch/host.pub")" >"$scratch/known_hosts"
    # Only this server knows the user `test`, who has the rights of whoever runs the tests.
    mkdir "$scratch/home"
    echo "test:$(openssl passwd -6 "$password"):$EUID:$(id -g)::$scratch/home:/bin/sh" >"$scratch/passwd"
    getent passwd sshd >>"$scratch/passwd" || true
    LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$scratch/passwd NSS_WRAPPER_GROUP=/etc/group \
        /usr/sbin/sshd -D -e -f /dev/null -h "$scratch/host" -h "$scratch/second_host" \
        -o{ListenAddress="127.0.0.1:$port",AuthorizedKeysFile="$scratch/authorized",StrictModes=no,PidFile=none} \
        -o{PermitRootLogin=yes,MaxStartups=100,'Subsystem=sftp internal-sftp'} 2>"$scratch/log" &
    if ! await grep -q 'Server listening' "$scratch/log"; then
        cat "$scratch/log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_SFTP=127.0.0.1:$port TRANSSHIP_TEST_SFTP_PASSWORD=$password TRANSSHIP_TEST_SFTP_KEYS=$scratch
}
