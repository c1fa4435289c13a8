"""Connection settings for the Kubernetes and Slurm backends."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from burnwarden.config.monitoring import Transport, check_url
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import Duration


class KubernetesSettings(StrictStruct, frozen=True, kw_only=True):
    kubeconfig: Path | None = None
    """The kubeconfig file. A proxy goes in its `proxy-url`."""
    context: str = ""
    """By default, it is the kubeconfig's current context at startup."""
    in_cluster: bool = False
    """Whether to use the pod's ServiceAccount."""
    gpu_resources: tuple[str, ...] = ("nvidia.com/gpu", "amd.com/gpu")
    """The resources that count as GPUs."""
    exporter_pods: tuple[str, ...] = (
        "app in (nvidia-dcgm-exporter,dcgm-exporter)",
        "app.kubernetes.io/name in (dcgm-exporter,node-exporter,prometheus-node-exporter)",
        "nodeset.slinky.slurm.net/pod-hostname",
    )
    """Label selectors for pods whose name or address an alert may carry instead of the node's. `[]` turns
    this off."""
    timeout: Duration = Duration(10)
    """The timeout of each request."""
    watch_timeout: Duration = Duration(20)
    """How often the watch is renewed. A dead connection is detected within this time plus `timeout`."""

    def __post_init__(self) -> None:
        if (self.kubeconfig is not None) == self.in_cluster:
            raise ValueError("name the cluster with either `kubeconfig: FILE` or `in_cluster: true`")
        if self.timeout <= 0 or self.watch_timeout < 1:
            raise ValueError("timeout must be more than 0s, and watch_timeout at least 1s")


class SlurmSettings(Transport, frozen=True, kw_only=True):
    """Slurm's commands are used unless `url` names a slurmrestd."""

    conf: Path | None = None
    """The `slurm.conf` for Slurm's commands. By default, they find the host's own."""
    bin_dir: Path | None = None
    """The directory of Slurm's commands. By default, they are on the `PATH`."""
    url: str = ""
    """The address of slurmrestd, which is then used instead of the commands."""
    token_file: Path | None = None
    """The JWT for slurmrestd. It is read for every request, so that you can renew it."""
    user: str = ""
    """Sent as `X-SLURM-USER-NAME`. By default, it is the token's `sun` claim."""
    api_version: Annotated[str, Meta(pattern=r"^(v0\.0\.\d+)?$")] = ""
    """A slurmrestd API version, such as `v0.0.42`. By default, it is the newest available."""
    gpu_gres: tuple[str, ...] = ("gpu",)
    """The GRES names that count as GPUs."""
    poll_every: Duration = Duration(10)
    """How often all nodes are read. While that fails, the guards admit no cordon."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.url:
            check_url("url", self.url)
        if bool(self.url) != (self.token_file is not None):
            raise ValueError("slurmrestd needs both url and token_file")
        if self.poll_every <= 0:
            raise ValueError("poll_every must be more than 0s")
