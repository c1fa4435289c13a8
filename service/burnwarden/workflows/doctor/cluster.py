"""Check that the cluster is readable and that Burnwarden has the permissions that its runbooks need."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from burnwarden.config.settings import Settings
from burnwarden.connectors.backend import Backend
from burnwarden.domain.drills.canaries import CANARY
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.workflows.doctor.findings import Finding, State, format_names

_NODE_LIST_TIMEOUT_SECONDS = 60.0
_POLICY_BINDING_PATH = (
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/burnwarden-freeze"
)


async def check_cluster(settings: Settings, backend: Backend) -> AsyncIterator[Finding]:
    """Check the cluster. As a side effect, load its nodes into `backend.fleet`."""
    if settings.kubernetes:
        async for finding in _check_kubernetes_access(settings, backend):
            yield finding
    # The watch only logs its errors. This read fails in the same way and raises the error.
    await _probe_node_list(settings, backend)
    await _load_fleet(backend)
    if not backend.fleet.loaded:
        yield Finding("failed", "nodes", "the list of nodes did not arrive", "Check that it may watch nodes.")
        return
    for finding in _check_nodes(settings, backend.fleet):
        yield finding
    if settings.slurm:
        suggested_fix = (
            "Burnwarden needs a Slurm administrator's rights. `burnwarden drill run capacity` proves them."
        )
        yield Finding(
            "note", "permissions", "Slurm cannot be asked whether a drain would be allowed", suggested_fix
        )


async def _probe_node_list(settings: Settings, backend: Backend) -> None:
    if settings.slurm:
        from burnwarden.connectors.slurm.backend import SlurmBackend

        assert isinstance(backend, SlurmBackend)
        await backend.controller.list_nodes()
    else:
        from burnwarden.connectors.kubernetes.backend import KubernetesBackend

        assert isinstance(backend, KubernetesBackend)
        await backend.client.request("GET", "/api/v1/nodes", dict, limit=1)


async def _load_fleet(backend: Backend) -> None:
    watch = asyncio.create_task(backend.run(lambda _: None))
    with suppress(TimeoutError):
        async with asyncio.timeout(_NODE_LIST_TIMEOUT_SECONDS):
            while not (backend.fleet.loaded or watch.done()):
                await asyncio.sleep(0.05)
    await asyncio.sleep(0.3)  # wait for the exporter pods, by which an alert may identify its node
    watch.cancel()
    with suppress(asyncio.CancelledError):
        await watch


def _check_nodes(settings: Settings, fleet: Fleet) -> list[Finding]:
    node_count, guards = len(fleet.eligible), settings.guards
    if not node_count:
        suggested_fix = "Check the device plugin, and `kubernetes.gpu_resources` or `slurm.gpu_gres`."
        return [
            Finding("failed", "nodes", f"none of the {len(fleet.nodes)} nodes is a GPU worker", suggested_fix)
        ]
    nodes = [fleet.nodes[name] for name in fleet.eligible]
    findings = [
        Finding("ok", "nodes", f"{node_count} GPU nodes with {sum(node.gpus for node in nodes)} GPUs")
    ]
    limit = min(guards.max_out.to_count(node_count), node_count - 1)
    usage = f"{len(fleet.out)} are out, of at most {limit}"
    if len(fleet.out) >= limit:
        suggested_fix = (
            f"Release nodes ({format_names(fleet.out) or 'none is out'}), or raise `guards.max_out`."
        )
        detail = f"{usage}: every automatic cordon would be blocked"
        findings.append(Finding("warning", "guards", detail, suggested_fix))
    else:
        findings.append(Finding("ok", "guards", usage))
    if canaries := [node.name for node in nodes if CANARY.items() <= node.labels.items()]:
        return [*findings, Finding("ok", "canary", format_names(canaries))]
    (label,) = CANARY
    suggested_fix = (
        f"Give a node the feature {label}." if settings.slurm else f"kubectl label node NODE {label}=true"
    )
    return [
        *findings,
        Finding("warning", "canary", "there is none, so node drills are skipped", suggested_fix),
    ]


async def _check_kubernetes_access(settings: Settings, backend: Backend) -> AsyncIterator[Finding]:
    # Imported here, because the client is slow to load and a Slurm site never needs it.
    from burnwarden.connectors.kubernetes.backend import KubernetesBackend
    from burnwarden.connectors.kubernetes.client import RequestRejectedError
    from burnwarden.connectors.kubernetes.permissions import Permission, is_allowed

    assert isinstance(backend, KubernetesBackend)
    assert settings.kubernetes
    admission = settings.budgets.admission
    write_state: State = "note" if settings.dry_run else "failed"
    optional_write_state: State = "note" if settings.dry_run else "warning"
    requirements: list[tuple[str, State, list[Permission]]] = [
        ("read nodes", "failed", [Permission(verb, "nodes") for verb in ("get", "list", "watch")]),
        ("cordon", write_state, [Permission("patch", "nodes")]),
        ("drain", write_state, [Permission("list", "pods"), Permission("create", "pods", "eviction")]),
        ("request checkpoints", optional_write_state, [Permission("patch", "pods")]),
        ("leave Events", optional_write_state, [Permission("create", "events", namespace="default")]),
        ("name a drain's jobs", "warning", [Permission("get", "jobs", group="batch")]),
    ]
    if settings.jobs.watch:
        watched = [Permission(verb, "jobs", group="batch") for verb in ("list", "watch")]
        requirements.append(("record job outcomes", "warning", [*watched, Permission("watch", "pods")]))
    if settings.kubernetes.exporter_pods:
        requirements.append(
            ("find exporter pods", "warning", [Permission(verb, "pods") for verb in ("list", "watch")])
        )
    if admission.enabled:
        config_maps = {"resource": "configmaps", "namespace": admission.namespace}
        named = [Permission(verb, name=admission.config_map, **config_maps) for verb in ("get", "update")]
        requirements.append(
            ("publish freezes", optional_write_state, [Permission("create", **config_maps), *named])
        )
    allowed = []
    for purpose, state, permissions in requirements:
        if missing := [
            str(permission) for permission in permissions if not await is_allowed(backend.client, permission)
        ]:
            yield Finding(state, "permissions", f"it may not {purpose}", f"Grant it: {'; '.join(missing)}.")
        else:
            allowed.append(purpose)
    if allowed:
        yield Finding("ok", "permissions", f"it may {', '.join(allowed)}")
    if admission.enabled:
        with suppress(RequestRejectedError):  # the service does not need permission to read policies
            if await backend.client.get(_POLICY_BINDING_PATH, dict):
                yield Finding("ok", "admission policy", "it is installed")
            else:
                detail = "it is not installed, so the cluster itself enforces no freeze"
                yield Finding("note", "admission policy", detail, "See docs/freezes.md.")
