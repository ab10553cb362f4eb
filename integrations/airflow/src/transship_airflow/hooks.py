"""From an Airflow connection to a transship connection."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowFailException

from transship_airflow.credentials import hidden

# These name a place or a program. Messages would be of little use without them.
_SHOWN = ("url", "endpoint", "region", "format", "tap", "target")
_POSTGRES_PARAMETERS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "connect_timeout", "application_name", "options")
_OTHER_AWS_IDENTITIES = ("role_arn", "profile_name")


class TransshipHook(BaseHook):
    """Gives a connection of the type ``transship``, ``aws`` or ``postgres`` as the settings of a project file.

    In a ``transship`` connection the host is the URL, and the extra has any other settings, such as ``tap`` and
    ``config``. The password of a tap or target goes into its config, under the key that the extra's ``password_key``
    names.
    """

    conn_name_attr = "conn_id"
    default_conn_name = "transship_default"
    conn_type = "transship"
    hook_name = "transship"

    def __init__(self, conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.conn_id = conn_id

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        extra = '{"tap": {"pip": "tap-example==1.4.0", "python": "3.11"}, "password_key": "token", "config": {}}'
        return {
            "hidden_fields": ["login", "port", "schema"],
            "relabeling": {"host": "URL"},
            "placeholders": {"extra": extra},
        }

    def get_conn(self, beside: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The connection's settings with its texts hidden, and with the settings `beside` laid over them."""
        connection, beside = self.get_connection(self.conn_id), beside or {}
        match connection.conn_type:
            case "transship" | "generic":
                settings = _own(connection, is_program="tap" in beside or "target" in beside)
            case "aws":
                settings = _aws(connection)
            case "postgres" | "postgresql":
                settings = _postgres(connection)
            case other:
                raise AirflowFailException(
                    f"the connection {self.conn_id!r} is of the type {other}; "
                    "use transship, aws or postgres, or take parts of it with Credential"
                )
        own = {key: value if key in _SHOWN else hidden(value) for key, value in settings.items() if value is not None}
        return merged(own, beside)


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """As in a project file, maps merge and anything else replaces."""
    both = dict(base)
    for key, value in over.items():
        are_maps = isinstance(value, Mapping) and isinstance(both.get(key), Mapping)
        both[key] = merged(both[key], value) if are_maps else value
    return both


def _own(connection: Connection, is_program: bool) -> dict[str, Any]:
    settings = {"url": connection.host or None, **connection.extra_dejson}
    password = {settings.pop("password_key", "password"): connection.password}
    is_program = is_program or "tap" in settings or "target" in settings
    return merged(settings, {"config": password} if is_program else password) if connection.password else settings


def _aws(connection: Connection) -> dict[str, Any]:
    extra = connection.extra_dejson
    # Going on would act as the worker's own identity.
    if unsupported := [key for key in _OTHER_AWS_IDENTITIES if extra.get(key)]:
        raise AirflowFailException(f"{unsupported[0]} in {connection.conn_id!r} is not supported; give it access keys")
    return {
        "access_key_id": connection.login or extra.get("aws_access_key_id"),
        "secret_access_key": connection.password or extra.get("aws_secret_access_key"),
        "session_token": extra.get("aws_session_token"),
        "endpoint": extra.get("service_config", {}).get("s3", {}).get("endpoint_url") or extra.get("endpoint_url"),
        "region": extra.get("region_name"),
    }


def _postgres(connection: Connection) -> dict[str, Any]:
    host = connection.host or "localhost"
    place = f"[{host}]" if ":" in host else quote(host, safe="")
    user = f"{quote(connection.login, safe='')}@" if connection.login else ""
    parameters = {key: value for key, value in connection.extra_dejson.items() if key in _POSTGRES_PARAMETERS}
    query = f"?{urlencode(parameters, quote_via=quote)}" if parameters else ""
    url = f"postgres://{user}{place}:{connection.port or 5432}/{quote(connection.schema or '', safe='')}{query}"
    return {"url": url, "password": connection.password or None}
