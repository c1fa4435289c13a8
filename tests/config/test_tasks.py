import pytest

from burnwarden.config.load import load_settings
from burnwarden.config.tasks import parse_recovery_settings
from burnwarden.domain.yaml_document import DocumentError

KUBERNETES = "kubernetes: {in_cluster: true}"
JOB = "type: kubernetes_job, namespace: tasks"


def load_task(tmp_path, backend, task):
    (file := tmp_path / "burnwarden.yaml").write_text(f"{backend}\ntasks:\n  - {{{task}}}\n")
    return load_settings(file, {}).tasks[0]


@pytest.mark.parametrize(
    ("backend", "task", "expected"),
    [
        ("", "name: reboot, type: webhook, url: 'http://bmc'", True),
        ("", "name: reboot, type: webhook, url: 'http://bmc', reboots: false", False),
        ("slurm: {}", "name: reboot, type: slurm", True),
        ("slurm: {}", "name: load-test, type: slurm, command: [dcgmi, diag, -r, 3]", False),
        (KUBERNETES, "name: cycle, type: kubernetes_object, template: nvsentinel-reboot", True),
    ],
)
def test_which_tasks_reboot(tmp_path, backend, task, expected):
    assert load_task(tmp_path, backend, task).definition.reboots == expected


@pytest.mark.parametrize(
    ("backend", "task", "message"),
    [
        ("", "name: reboot, type: slurm", "needs the `slurm` block"),
        ("", "name: a b, type: webhook, url: 'http://bmc'", "name must be"),
        ("slurm: {}", "name: load-test, type: slurm", "give `command`"),
        ("slurm: {}", "name: load-test, type: slurm, command: dcgmi diag", "list of arguments"),
        ("slurm: {url: 'http://slurm', token_file: x}", "name: reboot, type: slurm", "slurm.conf"),
        (KUBERNETES, f"name: test, {JOB}, pod: {{containers: []}}", "must be a pod template"),
        (KUBERNETES, f"name: reboot, {JOB}, pod: {{spec: {{containers: [{{name: a, image: b}}]}}}}", "twice"),
        (KUBERNETES, "name: reboot, type: kubernetes_object", "give `template`"),
        (KUBERNETES, "name: reboot, type: kubernetes_object, template: self-node-remediation", "namespace"),
    ],
)
def test_an_unusable_task_is_rejected_with_its_cause(tmp_path, backend, task, message):
    with pytest.raises(DocumentError, match=message):
        load_task(tmp_path, backend, task)


@pytest.mark.parametrize(
    ("backend", "task"),
    [
        ("slurm: {}", "name: reboot, type: slurm"),
        ("slurm: {}", "name: load-test, type: slurm, command: [diag, s3cret]"),
        (
            KUBERNETES,
            f"name: reboot, {JOB}, pod: {{spec: {{containers: [{{name: a, image: b, command: [s3cret]}}]}}}}",
        ),
        (
            KUBERNETES,
            "name: fence, type: kubernetes_object, template: fence-agents-remediation, namespace: tasks, "
            "manifest: {spec: {sharedparameters: {--password: s3cret}}}",
        ),
    ],
)
def test_recovery_settings_describe_the_same_run_without_its_secrets(tmp_path, backend, task):
    text = load_task(tmp_path, backend, task).definition.recovery_settings

    assert "s3cret" not in text
    assert parse_recovery_settings(text).definition.recovery_settings == text
