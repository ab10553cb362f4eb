"""One run of the program: its log as it comes, its report, and its end."""

import json
import logging
import os
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

# transship ends within 2 seconds of a SIGTERM.
_PATIENCE_SECONDS = 4
# These hold Airflow's own key, database and connections.
_WITHHELD = ("AIRFLOW__", "AIRFLOW_CONN_", "AIRFLOW_VAR_")
_ENVELOPE = ("time", "level", "warning", "event", "message")
_LEVELS = {"warning": logging.WARNING, "error": logging.ERROR}


class Process:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
        self._child = subprocess.Popen(
            [*command, "--json", "--log-format=json"],
            env={**inherited, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def follow(self, log: Callable[[int, str], None]) -> tuple[int, dict[str, Any] | None]:
        """Gives the exit code and the report. However it ends, the program has ended too."""
        # A pipeline may write rows to stdout. Those stay out of the log, and its report then comes on stderr.
        last_lines: deque[str] = deque(maxlen=1)
        reader = threading.Thread(target=last_lines.extend, args=[self._child.stdout], daemon=True)
        reader.start()
        report = None
        try:
            for line in self._child.stderr or ():
                event = _object(line)
                if event and "event" in event:
                    log(_LEVELS.get(event["level"], logging.INFO), _describe(event))
                elif event:
                    report = event
                else:
                    log(logging.WARNING, line.rstrip())
        except BaseException:
            self.stop()
            raise
        finally:
            self._child.wait()
        reader.join()
        last = _object("".join(last_lines))
        return self._child.returncode, report or (last if last and {"status", "streams"} <= last.keys() else None)

    def stop(self) -> None:
        """Does not wait, since it is called from a signal handler."""
        self._child.terminate()
        killer = threading.Timer(_PATIENCE_SECONDS, self._child.kill)
        killer.daemon = True
        killer.start()


def _object(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _describe(event: Mapping[str, Any]) -> str:
    if "program" in event:
        return "{program}: {message}".format_map(event)
    if event["event"] == "stream":
        return "{name}: {read} read, {written} written, {rejected} rejected".format_map(event)
    details = {key: value for key, value in event.items() if key not in _ENVELOPE and value}
    return " ".join([str(event.get("message", event["event"])), *(f"{key}={value}" for key, value in details.items())])
