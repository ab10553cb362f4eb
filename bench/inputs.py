"""The benchmark's inputs. Every value is a function of its row number, so each run gets the same files."""

import json
from collections.abc import Callable
from pathlib import Path

import duckdb


def pick(salt: int, count: int) -> str:
    return f"(hash(id, {salt}) % {count})::BIGINT"


def word(salt: int) -> str:
    return f"left(sha1({pick(salt, 20_000)}::VARCHAR), 4 + {pick(salt + 500, 5)}::INT)"


def money(salt: int) -> str:
    return f"({pick(salt, 5_000_000)} / 100)::DECIMAL(10, 2)"


def moment(salt: int) -> str:
    return f"TIMESTAMP '2020-01-01' + INTERVAL ({pick(salt, 150_000_000)}) SECOND"


def numbered(count: int, expression: Callable[[int], str]) -> str:
    return ", ".join(f"{expression(index)} AS c{index}" for index in range(count))


SHIPMENTS = f"""{pick(1, 300_000)} AS sender, {pick(2, 40)} AS parcels, {money(3)} AS value, {pick(4, 2)} = 1 AS insured,
    ['air', 'rail', 'road', 'sea'][1 + {pick(5, 4)}] AS route, ({moment(6)})::DATE AS due, {moment(7)} AS scanned,
    {word(8)} || '@' || {word(9)} || '.example' AS contact, IF({pick(10, 3)} = 0, NULL, {word(11)}) AS depot,
    {word(12)} || ' ' || {word(13)} || ' ' || {word(14)} || ' ' || {word(15)} AS remark"""
QUOTED = f"""{word(1)} || ', "' || {word(2)} || '"' || chr(10) || {word(3)} AS address,
    {word(4)} || ', ' || {word(5)} AS name, {money(6)} AS value, repeat({word(7)} || ', ', 6) AS remark"""
UNICODE = f"""'Straße ' || {word(1)} || ' größer' AS de, '東京都' || {word(2)} || '配送センター' AS ja,
    'Доставка ' || {word(3)} AS ru, {money(4)} AS value"""
NESTED = f"""{{'name': {word(1)}, 'place': {{'town': {word(2)}, 'zone': {pick(3, 90)}}}}} AS sender,
    list_transform(range({pick(4, 4)}), lambda n: {{'sku': {word(5)} || n, 'price': {money(6)}}}) AS items,
    strftime({moment(7)}, '%Y-%m-%dT%H:%M:%SZ') AS scanned, {word(8)} || '/' || {word(9)} AS path"""
SPARSE = numbered(100, lambda n: f"IF({pick(n, 12)} = 0, {pick(n + 100, 100_000)}, NULL)")

# File name: rows at scale 1, and the columns beside `id`.
TABLES: dict[str, tuple[int, str]] = {
    "tiny.csv": (0, SHIPMENTS),
    "shipments.csv": (2_000_000, SHIPMENTS),
    "shipments.csv.gz": (2_000_000, SHIPMENTS),
    "shipments.parquet": (2_000_000, SHIPMENTS),
    "shipments.json": (1_000_000, SHIPMENTS),
    "wide.csv": (40_000, numbered(500, lambda n: word(n) if n % 2 else pick(n, 1_000_000))),
    "quoted.csv": (2_000_000, QUOTED),
    "sparse.csv": (1_000_000, SPARSE),
    "unicode.csv": (2_000_000, UNICODE),
    "surprise.csv": (2_000_000, f"{SHIPMENTS}, IF(id = {{rows}} * 9 // 10, 'n/a', id::VARCHAR) AS code"),
    "nested.jsonl": (1_000_000, NESTED),
    "sparse.jsonl": (1_000_000, SPARSE),
    "shipments.singer": (500_000, SHIPMENTS),
}


def row_count(name: str, scale: float) -> int:
    return max(10, int(TABLES[name][0] * scale))


def write(path: Path, scale: float) -> None:
    rows, columns = row_count(path.name, scale), TABLES[path.name][1]
    table = f"(SELECT id, {columns.replace('{rows}', str(rows))} FROM range({rows}) AS numbers(id))"
    lines = "(FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\x01')"
    if path.name == "sparse.jsonl":
        # Merging into an empty object drops the keys whose value is null.
        query = f"COPY (SELECT json_merge_patch('{{}}', to_json(r)) FROM {table} r) TO ? {lines}"
    elif path.suffix == ".singer":
        schema = {"type": "SCHEMA", "stream": "t", "schema": {"type": "object"}, "key_properties": ["id"]}
        records = f"SELECT to_json({{'type': 'RECORD', 'stream': 't', 'record': r}})::VARCHAR FROM {table} r"
        query = f"COPY (SELECT '{json.dumps(schema)}' UNION ALL {records}) TO ? {lines}"
    else:
        query = f"COPY {table} TO ? {'(ARRAY true)' if path.suffix == '.json' else ''}"
    duckdb.execute(query, [str(path)])
