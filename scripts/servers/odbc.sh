# unixODBC with its drivers for PostgreSQL and SQLite, and a throwaway PostgreSQL. Installed with apt if they are missing.

[[ $(odbcinst -q -d 2>/dev/null | grep -cxE '\[(SQLite3|PostgreSQL Unicode)\]') == 2 ]] ||
    apt_install unixodbc odbcinst odbc-postgresql libsqliteodbc
source scripts/servers/postgres.sh
