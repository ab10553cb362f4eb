# A throwaway nginx that serves a folder over HTTPS. Installed with apt if it is missing.

source scripts/certificates.sh

start() {
    export PATH=$PATH:/usr/sbin
    command -v nginx >/dev/null && command -v openssl >/dev/null || apt_install nginx-light openssl
    local secure plain
    secure=$(free_port)
    plain=$(free_port)
    (cd "$scratch" && make_certificates .) 2>"$scratch/openssl.log"
    mkdir "$scratch/www"
    echo "test:$(openssl passwd -apr1 hunter22)" >"$scratch/users"
    cat >"$scratch/nginx.conf" <<END
daemon off; master_process off; pid nginx.pid; events {}
http {
    $(printf '%s_temp_path .; ' client_body proxy fastcgi uwsgi scgi)
    log_format sent '\$uri \$status \$body_bytes_sent';
    access_log access.log sent;
    root www;
    server { listen 127.0.0.1:$plain; }
    server {
        listen 127.0.0.1:$secure ssl;
        ssl_certificate server.crt; ssl_certificate_key server.key;
        location /whole/ { alias www/; max_ranges 0; }
        location /packed/ { alias www/; gzip on; gzip_types *; }
        location /private/ { alias www/; auth_basic files; auth_basic_user_file users; }
        location ~ ^/moved/(.*) { return 302 http://127.0.0.1:$plain/\$1; }
    }
}
END
    nginx -p "$scratch" -c nginx.conf -e error.log &
    if ! await test -s "$scratch/nginx.pid"; then
        cat "$scratch/error.log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_NGINX=https://localhost:$secure TRANSSHIP_TEST_CERTIFICATES=$scratch
}
