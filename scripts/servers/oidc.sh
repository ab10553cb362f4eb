# A throwaway OpenID Connect provider: oidc-provider, on Node. Installed with apt and npm if they are missing.

start() {
    command -v npm >/dev/null || apt_install nodejs npm
    [[ -d $installs/oidc/node_modules/oidc-provider ]] || npm install --silent --prefix "$installs/oidc" oidc-provider@9.16
    ln -s "$installs/oidc/node_modules" "$scratch/node_modules"
    cp scripts/oidc-provider.mjs "$scratch"
    local port
    port=$(free_port)
    node "$scratch/oidc-provider.mjs" "$port" &>"$scratch/log" &
    if ! await grep -q listening "$scratch/log"; then
        cat "$scratch/log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_OIDC=http://127.0.0.1:$port
}
