"""Settings for tasks: named operations on one node, such as a reset, a reboot or a load test."""

import re
from pathlib import Path
from typing import Annotated, Any, override

from msgspec import Meta, Struct, ValidationError, convert, field, json, structs

from burnwarden.config.monitoring import Transport, check_token, check_url
from burnwarden.config.secret import Secret
from burnwarden.config.task_templates import OBJECT_TEMPLATES, ConditionPattern, ObjectTemplate, TemplateName
from burnwarden.domain.repairs.tasks import REBOOT, TaskDefinition
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import MINUTE, Duration

ExitCode = Annotated[int, Meta(ge=1, le=255)]
EX_TEMPFAIL = 75  # from sysexits.h
_PLACEHOLDER_COMMAND = ("false",)
_NAME = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)  # valid as a label value
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?v[a-z0-9]+")


class CommonTaskSettings(StrictStruct, frozen=True, kw_only=True, tag_field="type"):
    name: str
    """At most 63 letters, digits and hyphens. The bundled runbooks use `collect-logs`, `gpu-reset`, `reboot`
    and `load-test`."""
    timeout: Duration = Duration(30 * MINUTE)
    """The maximum time until the result, including a reboot."""
    reboots: bool | None = None
    """Whether success requires a new boot ID and a ready node. By default, it is true for the name `reboot`
    and for templates that reboot."""

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ValueError("name must be at most 63 letters, digits and hyphens, such as gpu-reset")
        if self.timeout <= 0:
            raise ValueError("timeout must be more than 0s")

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def reboots_by_default(self) -> bool:
        return self.name == REBOOT

    @property
    def definition(self) -> TaskDefinition:
        reboots = self.reboots_by_default if self.reboots is None else self.reboots
        keys = self._list_recovery_keys()
        common_keys = {"type": self.type, "name": self.name, "reboots": reboots}
        return TaskDefinition(
            name=self.name,
            timeout=self.timeout,
            reboots=reboots,
            executor=self.type,
            recovery_settings="" if keys is None else json.encode(common_keys | keys).decode(),
        )

    def _list_recovery_keys(self) -> dict[str, Any] | None:
        """Return the keys that following and cleaning up a run need, or None if the run leaves nothing.

        They are stored with each run, so placeholders replace the required keys that can contain secrets.
        """
        return None


class WebhookTaskSettings(CommonTaskSettings, frozen=True, kw_only=True, tag="webhook"):
    url: Secret
    """The URL that receives each task as a JSON `POST`."""
    secret: Secret | None = None
    """The key that signs each request."""
    bearer_token: Secret | None = None
    """Sent in the `Authorization` header."""
    request_timeout: Duration = Duration(10)
    """The timeout of the request itself."""
    ca_file: Path | None = None
    """The certificate authorities to trust instead of the system's."""
    cert_file: Path | None = None
    """A client certificate."""
    key_file: Path | None = None
    """The client certificate's private key."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)
        if self.bearer_token:
            check_token("bearer_token", self.bearer_token)
        if self.request_timeout <= 0:
            raise ValueError("request_timeout must be more than 0s")
        self.build_transport()  # validates the certificate keys

    def build_transport(self) -> Transport:
        return Transport(
            ca_file=self.ca_file,
            cert_file=self.cert_file,
            key_file=self.key_file,
            timeout=self.request_timeout,
        )


class JobTaskSettings(CommonTaskSettings, frozen=True, kw_only=True, tag="kubernetes_job"):
    namespace: str
    """The Job's namespace."""
    pod: dict[str, Any]
    """A pod template, with `spec` and optionally `metadata`."""
    inconclusive_exit_codes: tuple[ExitCode, ...] = (EX_TEMPFAIL,)
    """Any other exit code except 0 is a failure."""
    node_labels: dict[str, str] = field(default_factory=dict)
    """Values for labels that the node already has, while the task runs. Use them to stop the GPU Operator's
    clients."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_namespace(self.namespace)
        try:
            spec = convert(self.pod, _PodTemplate).spec
        except ValidationError as error:
            raise ValueError(f"pod must be a pod template, with `spec.containers`: {error}") from None
        if self.definition.reboots and not all(container.command for container in spec.containers):
            raise ValueError(
                "each container of a task that reboots needs `command`, so that it cannot reboot twice"
            )

    @override
    def _list_recovery_keys(self) -> dict[str, Any]:
        return {
            "namespace": self.namespace,
            "inconclusive_exit_codes": self.inconclusive_exit_codes,
            "pod": {"spec": {"containers": [{"name": "", "image": "", "command": _PLACEHOLDER_COMMAND}]}},
        }


class ObjectTaskSettings(CommonTaskSettings, frozen=True, kw_only=True, tag="kubernetes_object"):
    template: TemplateName | None = None
    """A built-in manifest with its conditions."""
    namespace: str = ""
    """Required for a namespaced kind."""
    manifest: dict[str, Any] = field(default_factory=dict)
    """Merged over the template's manifest. Without a template, it needs `apiVersion` and `kind`."""
    succeeded_when: tuple[ConditionPattern, ...] = ()
    """Any one of these conditions means success. By default, they are the template's."""
    failed_when: tuple[ConditionPattern, ...] = ()
    """Any one of these conditions means failure. By default, they are the template's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        template = self.resolve_template()
        try:
            manifest = convert(template.manifest, _Manifest)
        except ValidationError as error:
            raise ValueError(f"give `template`, or a `manifest` with apiVersion and kind: {error}") from None
        if not _API_VERSION.fullmatch(manifest.api_version):
            raise ValueError("manifest.apiVersion must be written as GROUP/VERSION")
        if "namespace" in manifest.metadata:
            raise ValueError("move manifest.metadata.namespace to the task's `namespace` key")
        if self.namespace or template.is_namespaced:
            _check_namespace(self.namespace)
        if not template.succeeded_when:
            raise ValueError("succeeded_when must list at least one condition, such as {type: Succeeded}")

    @property
    def reboots_by_default(self) -> bool:
        return self.resolve_template().reboots or super().reboots_by_default

    @override
    def _list_recovery_keys(self) -> dict[str, Any]:
        template = self.resolve_template()
        manifest = {key: template.manifest[key] for key in ("apiVersion", "kind")}
        if name := template.manifest.get("metadata", {}).get("name"):
            manifest["metadata"] = {"name": name}
        return {
            "namespace": self.namespace,
            "manifest": manifest,
            "succeeded_when": template.succeeded_when,
            "failed_when": template.failed_when,
        }

    def resolve_template(self) -> ObjectTemplate:
        """Return the named template with this task's keys applied."""
        base = OBJECT_TEMPLATES[self.template] if self.template else ObjectTemplate()
        return structs.replace(
            base,
            manifest=merge_mappings(base.manifest, self.manifest),
            succeeded_when=self.succeeded_when or base.succeeded_when,
            failed_when=self.failed_when or base.failed_when,
        )


class SlurmTaskSettings(CommonTaskSettings, frozen=True, kw_only=True, tag="slurm"):
    command: tuple[str, ...] = ()
    """The arguments of a command that runs on the node. Without it, the task is `scontrol reboot`."""
    inconclusive_exit_codes: tuple[ExitCode, ...] = (EX_TEMPFAIL,)
    """Any other exit code except 0 is a failure."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # A forgotten `command` must not turn a load test into a reboot.
        if not self.command and not self.definition.reboots:
            raise ValueError("give `command`, or set `reboots: true` for a reboot through scontrol")
        if len(self.command) == 1 and " " in self.command[0]:
            raise ValueError("command is a list of arguments: write [dcgmi, diag, -r, 2] or [sh, -c, SCRIPT]")
        if any("\0" in argument for argument in self.command):
            raise ValueError("command cannot contain NUL")

    @override
    def _list_recovery_keys(self) -> dict[str, Any]:
        return {"command": self.command and _PLACEHOLDER_COMMAND}


TaskSettings = WebhookTaskSettings | JobTaskSettings | ObjectTaskSettings | SlurmTaskSettings


def parse_recovery_settings(text: str) -> TaskSettings:
    """`text` is a `TaskDefinition.recovery_settings`."""
    settings: TaskSettings = json.decode(text, type=JobTaskSettings | ObjectTaskSettings | SlurmTaskSettings)
    return settings


def merge_mappings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge nested mappings by key. Any other value in `overrides` replaces the one in `base`."""
    return base | {
        key: merge_mappings(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in overrides.items()
    }


def _check_namespace(namespace: str) -> None:
    if not _NAMESPACE.fullmatch(namespace):
        raise ValueError("namespace must be the name of a Kubernetes namespace")


# The fields that the executors read or extend. The API server validates all others.
class _Variable(Struct):
    name: str


class _Resources(Struct):
    limits: dict[str, Any] = {}


class _Container(Struct):
    name: str
    image: str
    command: list[str] = []
    env: list[_Variable] = []
    resources: _Resources = field(default_factory=_Resources)


class _PodSpec(Struct, rename="camel"):
    containers: Annotated[list[_Container], Meta(min_length=1)]
    init_containers: list[_Container] = []


class _PodTemplate(Struct, forbid_unknown_fields=True):
    spec: _PodSpec
    metadata: dict[str, Any] = {}


class _Manifest(Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: dict[str, Any] = {}
