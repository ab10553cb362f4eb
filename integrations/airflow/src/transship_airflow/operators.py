"""The operator."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from transship_airflow.credentials import Credential, holds_secret
from transship_airflow.hooks import TransshipHook, merged
from transship_airflow.process import Process
from transship_airflow.project import PIPELINE, generated

__all__ = ["Credential", "TransshipOperator"]

_DONE, _WRONG_SETTING, _REJECTED_ROWS, _WAITING = 0, 2, 3, 4
_OF_ONE_STEP = (
    *("tap", "python", "command", "config", "source", "source_conn_id", "destination", "destination_conn_id"),
    *("streams", "options", "state_id", "state_dir"),
)
_OF_A_PROJECT = ("pipeline", "steps", "environment")


class TransshipOperator(BaseOperator):
    """Moves streams from a tap or another source to a destination, or runs a project's pipeline. Returns the report.

    :param tap: The tap's package, as pip takes it.
    :param python: The Python version of the tap's environment.
    :param command: The tap's command.
    :param config: The tap's config.
    :param source: A URL, a path or a connection's settings, for a source that is no tap.
    :param source_conn_id: A connection with the source's settings. Those of the operator are laid over them.
    :param destination: A URL, a path or a connection's settings.
    :param destination_conn_id: A connection with the destination's settings.
    :param streams: Names, or a map of names to their options.
    :param options: Any other options of the step, such as ``format``.
    :param state_id: Whose bookmark is used. By default the DAG's id, the task's and ``source_conn_id``.
    :param state_dir: Where working files are kept. By default ``transship`` in Airflow's home.
    :param project: A project's folder, in the place of all the above.
    :param pipeline: The project's pipeline, if it has several.
    :param steps: Only these steps of the pipeline.
    :param environment: The project's environment.
    :param variables: The values of ``${var:NAME}``.
    :param env: Environment variables, for ``${env:NAME}``.
    :param fail_on_rejects: Whether rows that were set aside fail the task.
    :param skip_on_waiting: Whether a run that waits for a person skips the task, rather than fail this try.
    :param executable: The program.
    """

    template_fields: Sequence[str] = (*_OF_ONE_STEP, "project", *_OF_A_PROJECT, "variables", "env")

    def __init__(
        self,
        *,
        tap: str | None = None,
        python: str | None = None,
        command: str | Sequence[str] | None = None,
        config: Mapping[str, Any] | None = None,
        source: str | Mapping[str, Any] | None = None,
        source_conn_id: str | None = None,
        destination: str | Mapping[str, Any] | None = None,
        destination_conn_id: str | None = None,
        streams: Sequence[str] | Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        state_id: str | None = None,
        state_dir: str | None = None,
        project: str | None = None,
        pipeline: str | None = None,
        steps: Sequence[str] | None = None,
        environment: str | None = None,
        variables: Mapping[str, Any] | None = None,
        env: Mapping[str, str | Credential] | None = None,
        fail_on_rejects: bool = False,
        skip_on_waiting: bool = False,
        executable: str = "transship",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tap = tap
        self.python = python
        self.command = command
        self.config = config
        self.source = source
        self.source_conn_id = source_conn_id
        self.destination = destination
        self.destination_conn_id = destination_conn_id
        self.streams = streams
        self.options = options
        self.state_id = state_id
        self.state_dir = state_dir
        self.project = project
        self.pipeline = pipeline
        self.steps = steps
        self.environment = environment
        self.variables = variables
        self.env = env
        self.fail_on_rejects = fail_on_rejects
        self.skip_on_waiting = skip_on_waiting
        self.executable = executable
        self._process: Process | None = None
        self._is_killed = False

    def execute(self, context: Context) -> dict[str, Any]:
        # A DAG's default_args may well name a state_dir for all its tasks.
        misplaced = set(_OF_ONE_STEP) - {"state_dir"} if self.project else set(_OF_A_PROJECT)
        if names := sorted(name for name in misplaced if getattr(self, name) is not None):
            raise AirflowFailException(
                f"{', '.join(names)} cannot be used {'with' if self.project else 'without'} project"
            )
        if self.project:
            return self._run(context, self.project, self.pipeline, {})
        program = _given(pip=self.tap, python=self.python, command=self.command)
        tap = _given(tap=program or None, config=self.config)
        source = _connection("source", self.source_conn_id, self.source, tap)
        destination = _connection("destination", self.destination_conn_id, self.destination, {})
        root = Path(self.state_dir or Path(os.environ.get("AIRFLOW_HOME", "~/airflow"), "transship")).expanduser()
        options = merged(self.options or {}, _given(streams=self.streams))
        with generated(root, self._state_id(context), source, destination, options) as (folder, environment):
            return self._run(context, str(folder), PIPELINE, environment)

    def on_kill(self) -> None:
        self._is_killed = True
        if self._process:
            self._process.stop()

    def _state_id(self, context: Context) -> str:
        if not self.state_id and context["ti"].map_index not in (None, -1):
            raise AirflowFailException(
                "a mapped task needs a state_id for each of its items, since their order may change from run to run"
            )
        return self.state_id or "/".join(filter(None, (self.dag_id, self.task_id, self.source_conn_id)))

    def _arguments(self, folder: str, pipeline: str | None) -> list[str]:
        variables = self.variables or {}
        for name, value in variables.items():
            if isinstance(value, Credential) or holds_secret(str(value)):
                raise AirflowFailException(
                    f"the variable {name!r} holds a credential, and variables go on the command line; "
                    "pass it as env={'NAME': Credential(...)}, and read it as ${env:NAME}"
                )
        steps = [self.steps] if isinstance(self.steps, str) else self.steps or ()
        return [
            *("run", f"--project={folder}"),
            *filter(None, [pipeline]),
            *([f"--env={self.environment}"] if self.environment else []),
            *(f"--step={step}" for step in steps),
            *(f"--var={name}={value}" for name, value in variables.items()),
        ]

    def _run(self, context: Context, folder: str, pipeline: str | None, environment: dict[str, str]) -> dict[str, Any]:
        own = {
            name: one.reveal() if isinstance(one, Credential) else str(one) for name, one in (self.env or {}).items()
        }
        command = [self.executable, *self._arguments(folder, pipeline)]
        if self._is_killed:
            raise AirflowException("the task was stopped before transship started")
        try:
            self._process = Process(command, own | environment)
        except FileNotFoundError:
            raise AirflowFailException(
                f"{self.executable} was not found; install it on the worker, or give its path as executable"
            ) from None
        code, report = self._process.follow(lambda level, line: self.log.log(level, "%s", line))
        if report and (code == _DONE or (code == _REJECTED_ROWS and not self.fail_on_rejects)):
            return report
        if report and self.do_xcom_push:
            context["ti"].xcom_push(key="return_value", value=report)
        raise self._failure(code, report or {})

    def _failure(self, code: int, report: Mapping[str, Any]) -> AirflowException:
        """Airflow tries again only after a plain AirflowException."""
        if code == _REJECTED_ROWS:
            return AirflowFailException("rows were set aside; `transship rejects list` says why")
        if code == _WAITING:
            waiting = AirflowSkipException if self.skip_on_waiting else AirflowException
            return waiting("the run waits for a person, and the next one continues it")
        message = report.get("error", {}).get("message", f"transship ended with exit code {code}")
        return AirflowFailException(message) if code == _WRONG_SETTING else AirflowException(message)


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _connection(
    side: str, conn_id: str | None, place: str | Mapping[str, Any] | None, more: Mapping[str, Any]
) -> dict[str, Any]:
    settings = merged({"url": place} if isinstance(place, str) else place or {}, more)
    if not conn_id and not settings:
        raise AirflowFailException(f"the task has no {side}; give it {side}, {side}_conn_id or a project")
    return TransshipHook(conn_id).get_conn(settings) if conn_id else settings
