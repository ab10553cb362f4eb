# A throwaway HashiCorp Vault with TLS, KV v2 and Transit. Installed from conda-forge if it is missing.

start() {
    conda_install vault vault
    local address=127.0.0.1:$(free_port) token
    token=$(python3 -c 'import secrets; print(secrets.token_hex(12))')
    vault server -dev-tls -dev-tls-cert-dir="$scratch" -dev-listen-address="$address" -dev-root-token-id="$token" \
        -dev-no-store-token &>"$scratch/log" &
    if ! await env VAULT_ADDR="https://$address" VAULT_TOKEN="$token" VAULT_CACERT="$scratch/vault-ca.pem" \
        vault secrets enable transit; then
        cat "$scratch/log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_VAULT=$token@$address TRANSSHIP_TEST_VAULT_CA=$scratch/vault-ca.pem
}
