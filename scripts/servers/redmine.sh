# A throwaway Redmine, and the Gitea that is migrated into it. Both stand behind Gitea's nginx and tinyproxy.
# Redmine is installed with apt if it is missing.

source scripts/servers/gitea.sh

start() {
    [[ -d /usr/share/redmine ]] || apt_install redmine redmine-sqlite
    local port=$(free_port) key
    cp /var/lib/dbconfig-common/sqlite3/redmine/instances/default/redmine_default "$scratch/redmine.sqlite"
    local rails=(env -C /usr/share/redmine RAILS_ENV=production REDMINE_INSTANCE=default
        "DATABASE_URL=sqlite3:$scratch/redmine.sqlite?timeout=20000" ruby -rwebrick bin/rails)
    key=$("${rails[@]}" runner 'Setting.rest_api_enabled = "1"; Setting.notified_events = []
        admin = User.find_by_login("admin"); admin.update_column(:must_change_passwd, false); puts admin.api_key' | tail -1)
    "${rails[@]}" server -u webrick -b 127.0.0.1 -p "$port" -P "$scratch/redmine.pid" &>"$scratch/redmine.log" &
    start_gitea "location /redmine/ { limit_req zone=all burst=4 nodelay; proxy_pass http://127.0.0.1:$port/; }"
    if ! await curl -f -H "X-Redmine-API-Key: $key" "127.0.0.1:$port/users/current.json"; then
        cat "$scratch/redmine.log" >&2
        return 1
    fi
    export TRANSSHIP_TEST_REDMINE=http://127.0.0.1:$port TRANSSHIP_TEST_REDMINE_KEY=$key
}
