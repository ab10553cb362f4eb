"""Values that reach transship through its environment, and by no other way."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.log import mask_logs, mask_secret

_URL_WITH_PASSWORD = re.compile(r"://[^/@]*:[^/@]*@|https?://[^/@]+@")


@dataclass
class Credential:
    """Stands for a part of an Airflow connection, and is looked up only when the task runs.

    :param conn_id: The connection's id. It is templated.
    :param part: ``password``, ``login``, ``host``, ``port``, ``schema``, ``uri`` or ``extra.KEY``.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("conn_id",)

    conn_id: str
    part: str = "password"

    def reveal(self) -> str:
        connection = Connection.get(self.conn_id)
        parts = {name: getattr(connection, name) for name in ("password", "login", "host", "port", "schema")}
        parts |= {f"extra.{key}": value for key, value in connection.extra_dejson.items()}
        value = connection.get_uri() if self.part == "uri" else parts.get(self.part)
        if value is None or isinstance(value, dict | list):
            raise AirflowFailException(f"the connection {self.conn_id!r} has no text under {self.part!r}")
        mask_secret(str(value))
        return str(value)


@dataclass(frozen=True)
class Hidden:
    """A text from a connection."""

    text: str = field(repr=False)


def hidden(value: Any) -> Any:
    """The same settings, with every text hidden."""
    if isinstance(value, dict):
        return {key: hidden(item) for key, item in value.items()}
    if isinstance(value, list):
        return [hidden(item) for item in value]
    return Hidden(value) if isinstance(value, str) else value


def holds_secret(text: str) -> bool:
    """Whether it has a URL's password in it, or something that Airflow masks, as after ``{{ conn.x.password }}``."""
    return bool(_URL_WITH_PASSWORD.search(text)) or mask_logs(None, "", {"text": text})["text"] != text
