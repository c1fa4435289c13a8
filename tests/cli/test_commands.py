"""The CLI for a new user: `serve` without tokens, and client commands that discover the service."""

import json
import shlex
import sys

import click
import jsonschema_rs
import pytest
import yaml
from click.testing import CliRunner

from burnwarden.bundled import get_bundled_directory
from burnwarden.cli.discovery import create_client
from burnwarden.cli.main import COMMANDS, main
from tests.support.alertmanager import run_amtool
from tests.support.processes import free_port
from tests.support.programs import run_program
from tests.support.service import BURNWARDEN, Service, clean_environment
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert, build_webhook

RUNBOOK = """---
match: '{alertname="Zoë"}'
steps: [{do: page}]
tests:
  - {name: pages, labels: {alertname: Zoë}, expect: [%s]}
---
# Zoë
"""


def run_cli(*args, code=0, **env):
    env = {f"BURNWARDEN_{name}": str(value) for name, value in env.items()}
    result = CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


@pytest.fixture(scope="module")
def service(start_shared):
    return start_shared(Service({"tokens": None}))


@pytest.fixture(scope="module")
def token(service):
    return (service.directory / "state" / "admin-token").read_text()


def test_serve_prints_valid_receiver_and_working_test_command(service, token, tmp_path):
    printed = wait_until(lambda: "test-alert" in (log := service.read_log(1000)) and log)
    assert token not in printed
    config = yaml.safe_load(printed[printed.index("receivers:") : printed.index("Try it:")])
    (tmp_path / "alertmanager.yml").write_text(json.dumps(config | {"route": {"receiver": "burnwarden"}}))
    run_amtool("check-config", tmp_path / "alertmanager.yml")
    _, *args = shlex.split(next(line for line in printed.splitlines() if " test-alert" in line))
    assert "Cordon: not carried out (no cluster is configured)" in run_cli(*args)
    page = json.loads(
        run_cli("--config", service.config_file, "incidents", "--node", "example-node", "--json")
    )
    assert [item["state"] for item in page["items"]] == ["closed"]
    incident_id, environment = page["items"][0]["id"], {"CONFIG": service.config_file}
    run_cli("incident", "ack", incident_id, **environment)
    assert json.loads(run_cli("incident", incident_id, "--json", **environment))["acknowledged_by"] == "admin"
    assert "Did you mean 'release'?" in run_cli("node", "relase", "example-node", code=2, **environment)


def test_a_client_finds_the_service_by_variables_alone(service, token):
    state = service.directory / "state"
    assert service.url in run_cli("status", LISTEN=service.address, STATE_DIR=state)
    assert service.url in run_cli("status", URL=service.url, STATE_DIR=state)
    assert service.url in run_cli("status", URL=service.url, TOKEN_FILE=state / "admin-token")
    assert service.url in run_cli("status", CONFIG=service.config_file)
    assert "Set BURNWARDEN_TOKEN" in run_cli("status", URL=service.url, TOKEN="wrong", code=2)


def test_pause_works_while_the_rest_of_the_configuration_is_broken(service, token, tmp_path):
    (tmp_path / "b.yaml").write_text(
        f"listen: {service.address}\nguards: {{max_uot: 1}}\ntokens:\n"
        f"  - {{name: a, role: admin, token_file: absent}}\n  - {{name: b, role: admin, token: '{token}'}}"
    )
    assert json.loads(run_cli("pause", "-c", tmp_path / "b.yaml", "--json"))["paused"] is True
    assert json.loads(run_cli("resume", "-c", tmp_path / "b.yaml", "--json"))["paused"] is False


def test_alert_text_control_characters_are_escaped(service, token):
    text = "a\x1b]0;x\x07b\nFORGED\r\u202ec\x9b"
    body = build_webhook(build_alert("Hostile", team=text, annotations={"summary": text}))
    service.request("POST", service.webhook_url, json=body, headers={"Authorization": f"Bearer {token}"})
    environment = {"CONFIG": service.config_file}
    item = json.loads(run_cli("incidents", "--limit", 1, "--json", **environment))["items"][0]
    assert item["title"] == f"Hostile: {text}"
    for args in (["incidents"], ["incidents", item["id"]], ["incident", "acknowledge", item["id"]]):
        output = run_cli(*args, **environment)
        assert r"a\x1b]0;x\x07b\nFORGED\r\u202ec\x9b" in output
        assert all(line.isprintable() and not line.startswith("FORGED") for line in output.split("\n"))


def test_a_limit_of_zero_follows_every_page(service, token):
    body = build_webhook(*(build_alert("Many", n=n, severity="none") for n in range(1100)))
    service.request("POST", service.webhook_url, json=body, headers={"Authorization": f"Bearer {token}"})
    listed = ("incidents", "--runbook", "default-record", "-c", service.config_file)
    assert len(run_cli(*listed, "--limit", 0).splitlines()) == 1101
    assert len(run_cli(*listed, "--limit", 1050).splitlines()) == 1051


def test_unreachable_service_exits_2_with_next_command():
    assert "burnwarden serve" in run_cli(
        "incidents", URL=f"http://127.0.0.1:{free_port()}", TOKEN="t", code=2
    )
    assert "hunter2" not in run_cli("incidents", URL="http://me:hunter2@127.0.0.1:1", TOKEN="t", code=2)


def test_local_token_is_not_sent_to_remote_host(service, token):
    environ = {"BURNWARDEN_STATE_DIR": str(service.directory / "state")}
    assert create_client(None, service.url, environ)._token == token
    assert create_client(None, "https://burnwarden.invalid", environ)._token == ""


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"LISTEN": "taken"}, "Address already in use"),
        ({"DATABASE_URL": "postgresql://me:hunter2@127.0.0.1:1/db"}, "the database is unavailable"),
        ({"DRY_RUN": "maybe"}, "BURNWARDEN_DRY_RUN: dry_run: expected true or false"),
    ],
)
def test_startup_failure_prints_one_line_with_cause(service, tmp_path, setting, message):
    setting = {"LISTEN": f"127.0.0.1:{free_port()}", "STATE_DIR": tmp_path} | setting
    env = {f"BURNWARDEN_{k}": service.address if v == "taken" else v for k, v in setting.items()}
    result = run_program(*BURNWARDEN, "serve", env=clean_environment(**env), check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert message in line
    assert "hunter2" not in line


def test_sigterm_exits_cleanly(serve):
    service = serve()
    service.send(build_alert("Kept"))
    assert service.stop() == 0
    assert "Traceback" not in service.read_log(1000)


def test_a_configuration_in_the_working_directory_is_mentioned_and_not_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "burnwarden.yaml").write_text("broken: [")
    result = CliRunner().invoke(main, ["runbooks"])
    assert result.exit_code == 0
    assert "add --config burnwarden.yaml" in result.stderr


def test_check_runs_runbook_tests_and_reports_each_kind_of_file(tmp_path):
    (tmp_path / "runbooks").mkdir()
    runbook, config = tmp_path / "runbooks" / "zoe.md", tmp_path / "b.yaml"
    runbook.write_bytes((RUNBOOK % "page").replace("\n", "\r\n").encode("utf-8-sig"))
    config.write_text("runbooks: {dir: runbooks}\ntokens: [{name: a, role: read, token: short}]")
    environment = json.loads(run_cli("check", "-c", config, "--json"))
    assert (environment["ok"], len(environment["warnings"])) == (True, 3)

    runbook.write_text(RUNBOOK % "ticket", encoding="utf-8")
    config.write_text("runbooks: {dir: runbooks}\nslos: {files: absent.yaml}")
    errors = run_cli("check", "-c", config, code=1)
    assert "runbook zoe, test 'pages'" in errors
    assert "absent.yaml: cannot read the file" in errors

    config.write_text("\nguards: {max_uot: 1}")
    assert "b.yaml:2: guards: unknown key 'max_uot'; did you mean 'max_out'?" in run_cli(
        "check", "-c", config, code=1
    )


def test_schemas_accept_bundled_files_and_reject_invalid_ones():
    config, runbook = (
        jsonschema_rs.validator_for(json.loads(run_cli("schema", k))) for k in ("config", "runbook")
    )
    for file in get_bundled_directory("runbooks").glob("*.md"):
        if (text := file.read_text(encoding="utf-8")).startswith("---"):
            runbook.validate(yaml.safe_load(text.split("---\n")[1]))
    drill = jsonschema_rs.validator_for(json.loads(run_cli("schema", "drill")))
    for file in get_bundled_directory("drills").glob("*.yaml"):
        drill.validate(yaml.safe_load(file.read_bytes()))
    pager = {"name": "a", "type": "pagerduty"}
    config.validate({"guards": {"max_out": "10%", "max_new": 3, "window": "1h30m"}})
    config.validate({"destinations": [pager | {"routing_key_file": "f"}]})
    wrong = [{"gaurds": {}}, {"guards": {"window": 10}}, {"destinations": [pager]}, {"log_level": "loud"}]
    assert [item for item in wrong if config.is_valid(item)] == []


def test_openapi_check_detects_stale_file(tmp_path):
    (file := tmp_path / "openapi.yaml").write_text(run_cli("openapi"), encoding="utf-8")
    run_cli("openapi", "--check", file)
    file.write_text(run_cli("openapi").replace("listIncidents", "other"), encoding="utf-8")
    assert "out of date" in run_cli("openapi", "--check", file, code=1)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_exists(name):
    assert main.get_command(click.Context(main), name).name == name
    assert name in run_cli(name, "--help")


def test_client_commands_load_no_heavy_library():
    code = (
        "import sys, burnwarden.cli.discovery\n"
        "from burnwarden.cli import actions, budgets, controls, incidents, main, nodes\n"
        "from burnwarden.cli import send_test_alert, serve\n"
        "print(*sys.modules)"
    )
    loaded = set(run_program(sys.executable, "-c", code).stdout.split())
    assert not loaded & {"asyncio", "httpx", "kubernetes", "litestar", "rich", "sqlalchemy", "uvicorn"}


def test_the_shell_completes_commands_and_choices():
    def list_completions(words):
        env = {
            "_BURNWARDEN_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        return CliRunner().invoke(main, env=env, prog_name="burnwarden").output.split()

    assert "complete -o nosort" in run_cli("completion", "bash")
    assert list_completions("burnwarden inc") == ["plain,incidents", "plain,incident"]
    assert list_completions("burnwarden node rel") == ["plain,release"]
    assert list_completions("burnwarden incidents --state o") == ["plain,open"]
