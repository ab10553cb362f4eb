"""The project of a task that has none. Its file holds references in the place of all credentials."""

import fcntl
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from transship_airflow.credentials import Credential, Hidden, holds_secret

PIPELINE = "airflow"


@contextmanager
def generated(
    root: Path, state_id: str, source: Mapping[str, Any], destination: Mapping[str, Any], options: Mapping[str, Any]
) -> Iterator[tuple[Path, dict[str, str]]]:
    """Gives the project's folder and the environment that it needs. Runs that share the folder take turns."""
    environment = {"TRANSSHIP_PROJECT_ID": state_id}
    project = {
        "connections": _with_references({"source": source, "destination": destination}, (), environment),
        "pipelines": {
            PIPELINE: {
                "steps": {"move": {**_with_references(options, (), environment), "from": "source", "to": "destination"}}
            }
        },
    }
    digest = hashlib.sha256(state_id.encode()).hexdigest()[:8]
    folder = root / f"{re.sub(r'[^A-Za-z0-9_-]', '.', state_id)[:200]}-{digest}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "transship.yaml").open("a", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.truncate(0)
        # JSON is YAML, but for the pairs of escapes that it has for rare characters.
        json.dump(project, file, indent=2, ensure_ascii=False)
        file.flush()
        yield folder, environment


def _with_references(value: Any, path: tuple[str, ...], environment: dict[str, str]) -> Any:
    """Moves into `environment` what must not be in a file, or would be filled in there."""
    match value:
        case Mapping():
            return {key: _with_references(item, (*path, str(key)), environment) for key, item in value.items()}
        case list() | tuple():
            return [_with_references(item, (*path, str(index)), environment) for index, item in enumerate(value)]
        case date():
            return value.isoformat()
        case Credential():
            text = value.reveal()
        case Hidden():
            text = value.text
        case str() if holds_secret(value) or (path[1:2] == ("config",) and "${" in value):
            text = value
        case _:
            return value
    name = re.sub(r"[^A-Z0-9]", "_", "_".join(("transship", *path)).upper())
    while name in environment:
        name += "_"
    environment[name] = text
    return f"${{env:{name}}}"
