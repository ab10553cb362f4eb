#!/bin/bash
# A tap whose discovery prints catalog.json and whose run is sync.sh. What it is handed goes into seen/.
mkdir -p seen
echo "$*" >>seen/calls
state=
while (($#)); do
    case $1 in
    --discover) discovers=yes && shift && continue ;;
    --config) config=$2 && cp "$2" seen/config ;;
    --state) state=$(<"$2") ;;
    "${CATALOG_FLAG:---catalog}") cp "$2" seen/catalog ;;
    *) echo "error: unrecognized arguments: $1" >&2 && exit 2 ;;
    esac
    shift 2
done
if [[ $discovers ]]; then
    [[ -f discover.sh ]] && source discover.sh
    [[ -f catalog.json ]] && exec cat catalog.json
    echo "error: unrecognized arguments: --discover" >&2 && exit 2
fi
echo "${state:-none}" >>seen/states

schema() { echo "{\"type\":\"SCHEMA\",\"stream\":\"$1\",\"schema\":{\"properties\":${3:-{\"id\":{\"type\":\"integer\"\}\}}},\"key_properties\":[${2:+\"$2\"}]}"; }
record() { echo "{\"type\":\"RECORD\",\"stream\":\"$1\",\"record\":$2${3:+,\"version\":$3}}"; }
rows() { for id in $(seq "$2" "$3"); do record "$1" "{\"id\":$id}" $4; done; }
state() { echo "{\"type\":\"STATE\",\"value\":$1}"; }
activate() { echo "{\"type\":\"ACTIVATE_VERSION\",\"stream\":\"$1\",\"version\":$2}"; }
# The number that the state has under a key, or 0.
reached() { [[ $state =~ \"$1\":([0-9]+) ]] && echo "${BASH_REMATCH[1]}" || echo 0; }
# Waits until a file has a text, as when the rows so far have been committed.
await() { for _ in {1..400}; do grep -qrs -e "$2" "$1" && return; sleep 0.05; done; exit 9; }
source sync.sh
