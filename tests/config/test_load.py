import json
import stat

import pytest

from burnwarden.config.access import build_local_url, ensure_admin_token
from burnwarden.config.load import load_settings
from burnwarden.domain.yaml_document import DocumentError

SECRET = "hunter2hunter2"
PUBLIC_NAMES = """
listen: 127.0.0.1:9810
state_dir: ./state
database_url: postgresql://user@host/db
tokens:
  - {name: alertmanager, role: webhook, token: "abc"}
kubernetes: {kubeconfig: ./kubeconfig}
cluster: {label: cluster, value: prod-a}
prometheus: {url: "http://127.0.0.1:9090"}
alertmanager: {urls: ["http://127.0.0.1:9093"]}
destinations:
  - {name: on-call, type: pagerduty, url: "https://events.pagerduty.com", routing_key: "key"}
guards: {max_out: 10%, max_new: 5%, window: 10m}
dry_run: false
"""


@pytest.fixture
def load_config(tmp_path):
    def load_config(text, **environ):
        (tmp_path / "b.yaml").write_text(text)
        return load_settings(tmp_path / "b.yaml", {f"BURNWARDEN_{k}": v for k, v in environ.items()})

    return load_config


def test_default_settings_listen_on_loopback_without_cluster():
    settings = load_settings(None, {})
    assert (settings.listen, settings.kubernetes, settings.slurm) == ("127.0.0.1:9810", None, None)


def test_documented_keys_load_with_paths_relative_to_file(load_config, tmp_path):
    settings = load_config(PUBLIC_NAMES)
    assert settings.state_dir == tmp_path / "state"
    assert settings.kubernetes.kubeconfig == tmp_path / "kubeconfig"
    assert (settings.guards.max_new.to_count(200), settings.guards.window) == (10, 600)
    assert settings.destinations[0].routing_key.get_value() == "key"
    assert "user@host" not in repr(settings)


def test_variables_override_the_file(load_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    settings = load_config(
        PUBLIC_NAMES,
        DRY_RUN="true",
        LISTEN="[::1]:80",
        STATE_DIR="here",
        GUARDS__MAX_OUT="3",
        LEMONS__STRIKES="5",
        ALERTMANAGER__URLS='["http://a", "http://b"]',
        DESTINATIONS__ON_CALL__ROUTING_KEY="{braces}",
        TOKENS__1='{"name": "me", "role": "read"}',
        TOKENS__1__TOKEN="007",
    )
    assert (settings.dry_run, settings.public_url, settings.lemons.strikes) == (True, "http://[::1]:80", 5)
    assert settings.state_dir == tmp_path.parent / "here"
    assert (settings.guards.max_out.to_count(200), settings.guards.max_new.to_count(200)) == (3, 10)
    assert settings.alertmanager.urls == ("http://a", "http://b")
    assert settings.destinations[0].routing_key.get_value() == "{braces}"
    assert [token.token.get_value() for token in settings.tokens] == ["abc", "007"]


def test_client_and_kubernetes_variables_are_ignored(load_config):
    injected = ["URL", "TOKEN", "CONFIG", "PORT", "SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT_9810_TCP_ADDR"]
    injected += ["DRILLS_SERVICE_HOST", "PROMETHEUS_PORT", "ALERTMANAGER_PORT_9093_TCP", "VERSION"]
    assert load_config("", **dict.fromkeys(injected, "tcp://10.0.0.1:9810")).prometheus is None


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("DRYRUN", "did you mean BURNWARDEN_DRY_RUN?"),
        ("GUARDS_MAX_OUT", "did you mean BURNWARDEN_GUARDS__MAX_OUT?"),
        ("GUARDS__MAXOUT", "did you mean 'max_out'?"),
        ("DRY_RUN", "expected true or false"),
        ("TOKENS__NOBODY__TOKEN", "no item named or numbered 'nobody'"),
    ],
)
def test_invalid_variable_error_names_variable(load_config, variable, message):
    with pytest.raises(DocumentError, match=f"^BURNWARDEN_{variable}: ") as raised:
        load_config(PUBLIC_NAMES, **{variable: "x"})
    assert message in str(raised.value)


def test_every_secret_can_come_from_a_file(load_config, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfabc\r\n")
    (tmp_path / "db").write_text("postgresql://other@host/db\n")
    settings = load_config(
        "database_url: sqlite:///x\ntokens: [{name: a, role: read, token_file: token}]\n"
        "destinations: [{name: p, type: pagerduty, routing_key_file: absent}]",
        DATABASE_URL_FILE=str(tmp_path / "db"),
        DESTINATIONS__0__ROUTING_KEY="key",
    )
    assert settings.tokens[0].token.get_value() == "abc"
    assert settings.database_url.get_value() == "postgresql://other@host/db"
    assert settings.destinations[0].routing_key.get_value() == "key"


def build_tokens_yaml(*items):
    return "tokens:\n" + "".join(f"  - {{role: read, {item}}}\n" for item in items)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("listen: 9810", ":1: listen: expected HOST:PORT"),
        ("listen: a:99999", ":1: listen: expected HOST:PORT"),
        ("kubernetes: {in_cluster: true}\nslurm: {}", ":2: one instance manages one cluster"),
        (f"database_url: mysql://u:{SECRET}@h/d", ":1: database_url: expected postgresql://"),
        ("dry_run: true\nslurm:", ":2: slurm: the block is empty"),
        ("external_url: burnwarden.example", ":1: external_url is not a URL"),
        ("guards:\n  window: 0s", ":2: guards.window: this must be more than 0s"),
        (f"database_url: postgresql://u:p@{SECRET}@h/d", "with %40 for an @ in the password"),
        (f"database_url: postgresql://u:{SECRET}/d", "expected postgresql://"),
        (build_tokens_yaml("name: a, token: '${TOKEN}'"), "variables are not expanded"),
        ("database_url:", ":1: database_url: the secret is empty"),
        (f"prometheus: {{url: 'u:{SECRET}@host'}}", "url"),
        ("alertmanager: {urls: []}", "urls"),
        (
            build_tokens_yaml("name: a, token: x", "name: a, token: y"),
            ":3: tokens[1] has the same name as tokens[0]",
        ),
        (build_tokens_yaml(f"name: a, token: {SECRET}", f"name: b, token: {SECRET}"), "has the same token"),
        (build_tokens_yaml("name: a"), "'token' (or token_file) is missing"),
        (build_tokens_yaml(f"name: a, token: {SECRET}, token_file: f"), "give token or token_file, not both"),
        (
            build_tokens_yaml(f"name: a, token_file: {SECRET}"),
            "token_file: cannot read the file: No such file",
        ),
        (build_tokens_yaml(f"name: a, token: '{SECRET} é'"), "printable ASCII"),
        (build_tokens_yaml(f"name: a, token:{SECRET}"), "write a colon and a space after 'token'"),
        (build_tokens_yaml(f"name: a, token: x,{SECRET}"), "unknown key on this line"),
        (build_tokens_yaml(f"name: a, token: *{SECRET}"), "put text that starts with * in quotes"),
        (build_tokens_yaml(f"name: a, token: !{SECRET} "), "put text that starts with ! in quotes"),
        (build_tokens_yaml(f"name: a, token: @{SECRET}"), ":2: this is not valid YAML"),
        (build_tokens_yaml(f"name: a, token: [{SECRET}]"), "expected one value, not a list"),
        (f"tokens: [{SECRET}]", "expected keys and values"),
        (
            "destinations:\n" + f"  - {{name: p, type: pagerduty, routing_key: {SECRET}}}\n" * 2,
            ":3: destinations[1] has the same name",
        ),
    ],
)
def test_invalid_configuration_is_rejected_without_showing_secret(load_config, text, message):
    with pytest.raises(DocumentError) as raised:
        load_config(text)
    assert message in str(raised.value)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://u:p%40/#?@h:5432/d?sslmode=require",
        "postgresql:///d?host=/run",
        "postgresql://u@x:p@[::1]/d",
    ],
)
def test_common_database_urls_are_accepted(load_config, url):
    assert load_config("", DATABASE_URL=url).database_url.get_value() == url


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DocumentError, match=r"absent\.yaml: cannot read the file: No such file"):
        load_settings(tmp_path / "absent.yaml", {})


def test_json_configuration_is_accepted(load_config):
    assert load_config(json.dumps({"cluster": {"value": "é"}}, indent="\t")).cluster.value == "é"


def test_admin_token_is_created_once_with_owner_only_permissions(tmp_path):
    first = ensure_admin_token(tmp_path / "state")
    assert ensure_admin_token(tmp_path / "state").token.get_value() == first.token.get_value()
    assert ensure_admin_token(tmp_path / "other").token.get_value() != first.token.get_value()
    (file,) = (tmp_path / "state").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("listen", "url"),
    [(":1", "http://127.0.0.1:1"), ("[::]:1", "http://[::1]:1"), ("host:1", "http://host:1")],
)
def test_a_client_reaches_a_wildcard_address_on_loopback(listen, url):
    assert build_local_url(listen) == url
