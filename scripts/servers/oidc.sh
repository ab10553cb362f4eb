# A throwaway OpenID Connect provider: oidc-provider, on Node. Installed with apt and npm if they are missing.

start() {
    local home=$installs/oidc port
    command -v npm >/dev/null || apt_install nodejs npm
    [[ -d $home/node_modules/@types/oidc-provider ]] ||
        npm install --silent --prefix "$home" oidc-provider@9.16 @types/oidc-provider
    # Node looks for packages beside the script.
    cp scripts/oidc-provider.mjs "$home"
    port=$(free_port)
    node "$home/oidc-provider.mjs" "$port" &>"$scratch/log" &
    if ! await grep -q listening "$scratch/log"; then
        cat "$scratch/log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_OIDC=http://127.0.0.1:$port
}
