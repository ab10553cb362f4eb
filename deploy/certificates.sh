#!/usr/bin/env bash
# Makes an authority for one cluster, and a certificate for all its processes: certificates.sh FOLDER SCHEDULER_HOST...
set -euo pipefail
(($# >= 2)) || { echo "usage: $0 FOLDER SCHEDULER_HOST..." >&2; exit 2; }

names=
for host in "${@:2}"; do
    if [[ $host =~ ^[0-9.]+$ || $host == *:* ]]; then names+=,IP:$host; else names+=,DNS:$host; fi
done
umask 077
mkdir "$1"
cd "$1"
request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
"${request[@]}" -days 3650 -subj "/CN=transship cluster" -keyout ca.key -out ca.crt
"${request[@]}" -days 365 -subj /CN=transship -CA ca.crt -CAkey ca.key -keyout tls.key -out tls.crt \
    -addext "subjectAltName=${names#,}" -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth
