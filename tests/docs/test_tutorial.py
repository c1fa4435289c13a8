"""The tutorial's files and commands repair a node on a real API server."""

import re
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.automation import NO_RESULT, SiteAutomation
from tests.support.processes import Process, create_http_client, free_port
from tests.support.programs import ROOT, require_program, run_program
from tests.support.prometheus import Prometheus
from tests.support.service import clean_environment
from tests.support.waiting import wait_until

NODE = "gpu-17"


def extract_tutorial(directory, replacements):
    """Write the tutorial's files to `directory`, and return its shell blocks in order."""
    text = (ROOT / "docs/tutorial.md").read_text()
    for example_value, value in replacements.items():
        assert example_value in text
        text = text.replace(example_value, value)
    fences = [token for token in MarkdownIt().parse(text) if token.type == "fence"]
    for fence in fences:
        if title := re.search(r'title="(.+?)"', fence.info):
            (directory / title[1]).parent.mkdir(exist_ok=True)
            (directory / title[1]).write_text(fence.content)
    return [fence.content for fence in fences if fence.info == "sh"]


def test_the_tutorial_repairs_and_releases_a_node(kubernetes, scrape_target, start, tmp_path):
    require_program("curl")
    scrape_target.text = "\n".join(
        f'DCGM_FI_DEV_GPU_TEMP{{Hostname="{NODE}",gpu="{index}",UUID="GPU-{index}"}} 50' for index in range(8)
    )
    prometheus = start(Prometheus(targets={"dcgm": scrape_target.url}))
    for name in (NODE, "gpu-18"):
        kubernetes.add_node(name)
    automation = start(SiteAutomation(kubernetes))
    automation.set_outcomes(NODE, "load-test", NO_RESULT)
    address = f"127.0.0.1:{free_port()}"
    replacements = {
        "127.0.0.1:9810": address,
        "test-cluster.kubeconfig": str(kubernetes.kubeconfig),
        "http://prometheus.example.com:9090": prometheus.url,
        "https://automation.example.com": automation.url,
    }
    # The installation is not run: this test's own virtual environment provides the command.
    _install, validate, serve, fire, show_node, resolve, show_incident = extract_tutorial(
        tmp_path, replacements
    )
    environment = clean_environment()
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    [export_line] = re.findall(r"(?m)^export .*\n", validate)

    def run_block(block):
        return run_program("bash", "-ec", export_line + block, cwd=tmp_path, env=environment).stdout

    assert "acme-memory-error" in run_block(validate)

    client = start(create_http_client(f"http://{address}"))
    command = ["bash", "-ec", f"{export_line}exec {serve}"]
    start(
        Process(
            "burnwarden",
            command,
            ready=lambda: client.get("/readyz").is_success,
            directory=tmp_path,
            env=environment,
        )
    )
    client.headers["Authorization"] = f"Bearer {(tmp_path / 'state/admin-token').read_text().strip()}"
    wait_until(lambda: client.get(f"/api/v1/nodes/{NODE}").is_success)

    run_block(fire)
    load_test = automation.wait_for_run(NODE, "load-test")
    assert re.search(r"(?i)state:? +cordoned", run_block(show_node))

    run_block(resolve)
    assert NODE in kubernetes.list_cordoned()
    wait_until(lambda: prometheus.query("DCGM_FI_DEV_GPU_TEMP"))
    automation.send_result(load_test, "succeeded").raise_for_status()
    wait_until(lambda: client.get("/api/v1/incidents/1").json()["state"] == "closed")

    assert not kubernetes.list_cordoned()
    assert automation.list_task_names(NODE) == ["gpu-reset", "load-test"]
    output = run_block(show_incident)
    assert "load test passed" in output and "no destination is configured" in output

    exported_metrics = set(re.findall(r"# TYPE (\S+)", client.get("/metrics").text))
    reference = (ROOT / "docs/metrics.md").read_text()
    undocumented = [name for name in exported_metrics if f"`{name}`" not in reference]
    assert (
        exported_metrics
        and [name for name in undocumented if not re.search("^process_|_created$", name)] == []
    )
