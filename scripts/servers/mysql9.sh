# A throwaway MySQL from conda-forge, for the same tests as MariaDB.

source scripts/servers/mysql.sh
module=mysql

start() {
    install_mariadb
    # MariaDB installs a program of the same name.
    local server=$installs/mysql-server/bin/mysqld
    [[ -x $server ]] || micromamba create -y -q -p "$installs/mysql-server" -c conda-forge mysql-server=9
    "$server" "${files[@]}" --initialize-insecure >"$scratch/log" 2>&1
    serve "$server" --mysqlx=OFF --skip-log-bin --innodb-doublewrite=OFF
}
