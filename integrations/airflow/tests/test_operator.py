"""The operator on the real program, without Airflow's database."""

import json
import os
import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from transship_airflow.hooks import TransshipHook
from transship_airflow.operators import Credential, TransshipOperator

TOKEN = "t0k${var:x}en\"\U0001f511'"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "home"))
    Path("in.csv").write_text("id,total\n1,5\n2,-5\n")
    return tmp_path


@pytest.fixture
def connect(monkeypatch):
    return lambda name, **parts: monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(parts))


class Heard(TransshipOperator):
    log = property(lambda self: self.heard)


class Task:
    def __init__(self, map_index=-1, **arguments):
        self.operator, self.pushed, self.lines = Heard(task_id="t", **arguments), {}, []
        self.operator.heard = SimpleNamespace(warning=print, log=lambda level, _, line: self.lines.append(line))
        self.instance = SimpleNamespace(map_index=map_index, xcom_push=lambda key, value: self.pushed.update(value))

    def run(self):
        return self.operator.execute({"ti": self.instance})

    def fails(self, kind, words):
        with pytest.raises(AirflowException, match=words) as failure:
            self.run()
        assert failure.type is kind
        return self


def project(step):
    Path("transship.yaml").write_text(f"pipelines: {{p: {{steps: {{s: {step}}}}}}}")


def script(text):
    Path("tap").write_text(f"#!/bin/sh\n{text}\n")
    Path("tap").chmod(0o755)
    return str(Path("tap").absolute())


def test_a_project_gets_its_variables_and_credentials(connect):
    connect("api", conn_type="http", extra={"pin": "private-pin"})
    project('{from: in.csv, to: out.csv, sql: "select ${var:day} as day, ${env:PIN} as pin from \\"in\\" limit 1"}')
    task = Task(project=".", variables={"day": "a b=c"}, env={"PIN": Credential("api", "extra.pin")})
    assert task.run()["streams"][0]["written"] == 1
    assert Path("out.csv").read_text() == "day,pin\na b=c,private-pin\n"
    assert "in: 1 read, 1 written, 0 rejected" in task.lines


def test_a_credential_is_refused_as_a_variable(connect):
    connect("api", conn_type="http", password="rendered-password")
    for value in (Credential("api"), "postgres://etl:pw@db/shop", f"Bearer {Credential('api').reveal()}"):
        Task(project=".", variables={"x": value}).fails(AirflowFailException, "holds a credential")


def test_rejected_rows_fail_only_on_request_and_are_not_tried_again():
    project("{from: in.csv, to: out.csv, checks: [total > 0], on_error: reject}")
    assert Task(project=".").run()["status"] == "flagged"
    task = Task(project=".", fail_on_rejects=True).fails(AirflowFailException, "set aside")
    assert task.pushed["streams"][0]["rejected"] == 1


def test_a_run_that_waits_for_a_person_holds_back_later_tasks():
    project("{from: in.csv, to: out.csv, approve: true}")
    assert Task(project=".").fails(AirflowException, "waits for a person").pushed["status"] == "waiting"
    Task(project=".", skip_on_waiting=True).fails(AirflowSkipException, "waits for a person")
    assert not Path("out.csv").exists()


def test_only_a_failure_that_may_pass_is_tried_again():
    project("{from: in.csv, to: out.csv, checks: [total > 0]}")
    Task(project=".").fails(AirflowException, "total > 0")
    Task(project=".", pipeline="other").fails(AirflowFailException, "no pipeline")
    Task(project=".", executable="no-such-program").fails(AirflowFailException, "not found")
    Task(project=".", tap="tap-x").fails(AirflowFailException, "tap cannot be used with project")
    Task(source="in.csv").fails(AirflowFailException, "no destination")
    Task(source="in.csv", destination="out/", map_index=0).fails(AirflowFailException, "state_id")


def test_rows_on_stdout_stay_out_of_the_log():
    project("{from: in.csv, to: '-'}")
    task = Task(project=".")
    assert task.run()["streams"][0]["written"] == 2
    assert '"total"' not in "".join(task.lines)


def test_a_cursor_outlives_the_workers_files(folder):
    def written():
        task = Task(source=f"{folder}/in.csv", destination=f"{folder}/out/", options={"cursor": "id"})
        return task.run()["streams"][0]["written"]

    assert written() == 2
    shutil.rmtree("home")
    Path("in.csv").write_text("id,total\n1,5\n2,-5\n3,0\n")
    assert written() == 1


def test_config_reaches_the_tap_as_it_is_and_no_further(folder, connect):
    tap = script(
        f'cp "$2" {folder}/config; env >{folder}/env; cat /proc/$PPID/cmdline >{folder}/call; cat "$2" >&2; exit 1'
    )
    extra = {"tap": {"command": tap}, "password_key": "token", "config": {"port": 1, "account": "0042", "a": {"b": 1}}}
    connect("api", conn_type="transship", password=TOKEN, extra=extra)
    config = {"text": "${env:HOME}", "on": True, "a": {"c": "true"}}
    task = Task(source_conn_id="api", config=config, destination=f"{folder}/out/").fails(
        AirflowException, "exit code 1"
    )
    expected = {**config, "a": {"b": 1, "c": "true"}, "port": 1, "account": "0042", "token": TOKEN}
    assert json.loads(Path("config").read_text()) == expected
    kept = [path.read_text(errors="replace") for path in Path("home").rglob("*") if path.is_file()]
    seen = [*kept, *task.lines, str(task.pushed), Path("env").read_text(), Path("call").read_text()]
    assert kept and not [text for text in seen if "t0k" in text]


def test_the_log_is_live_and_a_kill_ends_the_tap(folder):
    task = Task(command=script(f"echo $$ >{folder}/pid; echo started >&2; exec sleep 60"), destination=f"{folder}/out/")

    def kill_once_it_has_spoken():
        deadline = time.monotonic() + 30
        while "tap: started" not in task.lines and time.monotonic() < deadline:
            time.sleep(0.05)
        task.spoke = time.monotonic() < deadline
        task.operator.on_kill()

    threading.Thread(target=kill_once_it_has_spoken).start()
    task.fails(AirflowException, "interrupted")
    assert task.spoke
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_connections_of_other_providers(connect):
    extra = {"sslmode": "require", "cursor": "dictcursor"}
    connect("db", conn_type="postgres", host="db", login="a@b", password="hunter2", schema="my shop", extra=extra)
    settings = TransshipHook("db").get_conn()
    assert settings["url"] == "postgres://a%40b@db:5432/my%20shop?sslmode=require"
    assert settings["password"].text == "hunter2" and "hunter2" not in repr(settings)
    connect("role", conn_type="aws", extra={"role_arn": "arn:aws:iam::1:role/r"})
    with pytest.raises(AirflowFailException, match="role_arn"):
        TransshipHook("role").get_conn()
