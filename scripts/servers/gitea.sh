# A throwaway Gitea, with nginx before it (mutual TLS, 20 requests a second) and a tinyproxy that wants a password.
# Gitea is installed from conda-forge if it is missing, and the others with apt.

start() {
    start_gitea ""
}

# Takes further locations for nginx.
start_gitea() {
    conda_install gitea gitea
    export PATH=$PATH:/usr/sbin
    command -v nginx >/dev/null && command -v tinyproxy >/dev/null || apt_install nginx-light tinyproxy-bin
    local port=$(free_port) front=$(free_port) proxy=$(free_port) home=$scratch/gitea password token
    password=$(openssl rand -hex 12)
    mkdir "$home"
    printf '%s\n' '[server]' HTTP_ADDR=127.0.0.1 "HTTP_PORT=$port" "ROOT_URL=http://127.0.0.1:$port/" DISABLE_SSH=true \
        OFFLINE_MODE=true '[database]' DB_TYPE=sqlite3 '[security]' INSTALL_LOCK=true \
        '[cron.update_checker]' ENABLED=false >"$home/app.ini"
    local gitea=(env "HOME=$home" gitea -w "$home" -c "$home/app.ini")
    if ((EUID == 0)); then
        # Gitea refuses to run as root, and another user may not be able to enter root's cache.
        cp "$(command -v gitea)" "$home/gitea"
        chmod 755 "$scratch"
        chown -R nobody "$home"
        gitea=(setpriv --reuid=nobody --regid=nogroup --clear-groups env -C "$home" "HOME=$home" "PATH=$home:/usr/bin" "${gitea[@]:2}")
    fi
    "${gitea[@]}" migrate >"$scratch/log"
    "${gitea[@]}" admin user create --admin --username tester --password "$password" --email tester@example.com \
        --must-change-password=false >>"$scratch/log"
    token=$("${gitea[@]}" admin user generate-access-token -u tester --scopes all --raw | tail -1)
    "${gitea[@]}" web &>>"$scratch/log" &

    local new=(openssl req -x509 -newkey rsa:2048 -nodes -days 2) name
    "${new[@]}" -subj /CN=authority -keyout "$scratch/ca.key" -out "$scratch/ca.pem" 2>>"$scratch/log"
    for name in server client; do
        "${new[@]}" -subj "/CN=$name" -CA "$scratch/ca.pem" -CAkey "$scratch/ca.key" -addext basicConstraints=CA:FALSE \
            -addext subjectAltName=IP:127.0.0.1 -keyout "$scratch/$name.key" -out "$scratch/$name.pem" 2>>"$scratch/log"
    done
    cat >"$scratch/nginx.conf" <<END
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log access.log;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path cgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    limit_req_zone \$binary_remote_addr zone=all:1m rate=20r/s;
    limit_req_status 429;
    server {
        listen 127.0.0.1:$front ssl;
        ssl_certificate server.pem; ssl_certificate_key server.key; ssl_client_certificate ca.pem; ssl_verify_client on;
        location / { limit_req zone=all burst=4 nodelay; proxy_buffering off; proxy_pass http://127.0.0.1:$port; }
        $1
    }
}
END
    nginx -p "$scratch" -c "$scratch/nginx.conf" -e "$scratch/log" &
    printf '%s\n' "Port $proxy" 'Listen 127.0.0.1' "BasicAuth tester $password" >"$scratch/proxy.conf"
    tinyproxy -d -c "$scratch/proxy.conf" &>"$scratch/proxy.log" &

    if ! await curl -f "127.0.0.1:$port/api/healthz"; then
        cat "$scratch/log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_GITEA=http://127.0.0.1:$port TRANSSHIP_TEST_GITEA_TOKEN=$token TRANSSHIP_TEST_GITEA_FILES=$scratch
    export TRANSSHIP_TEST_GITEA_FRONT=https://127.0.0.1:$front TRANSSHIP_TEST_GITEA_PROXY=http://tester:$password@127.0.0.1:$proxy
}
