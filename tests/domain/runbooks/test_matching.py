"""Which runbook handles an alert that was not written for Burnwarden."""

import pytest

from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings
from burnwarden.domain.severities import Severities

LIBRARY = load_library(RunbookSettings(), ())

# The alerts of kube-prometheus that can carry a node's name.
KUBE_PROMETHEUS_NODE_ALERTS = """
CPUThrottlingHigh KubeContainerWaiting KubeNodeEviction KubeNodeNotReady KubeNodePressure
KubeNodeReadinessFlapping KubeNodeUnreachable KubePodCrashLooping KubePodNotReady
KubeletClientCertificateExpiration KubeletClientCertificateRenewalErrors KubeletDown
KubeletInstanceUnreachable KubeletPlegDurationHigh KubeletPodStartUpLatencyHigh
KubeletServerCertificateExpiration KubeletServerCertificateRenewalErrors KubeletTooManyPods
NodeBondingDegraded NodeCPUHighUsage NodeClockNotSynchronising NodeClockSkewDetected NodeDiskIOSaturation
NodeFileDescriptorLimit NodeFilesystemAlmostOutOfFiles NodeFilesystemAlmostOutOfSpace
NodeFilesystemFilesFillingUp NodeFilesystemSpaceFillingUp NodeHighNumberConntrackEntriesUsed
NodeMemoryHighUtilization NodeMemoryMajorPagesFaults NodeNetworkInterfaceFlapping NodeNetworkReceiveErrs
NodeNetworkTransmitErrs NodeRAIDDegraded NodeRAIDDiskFailure NodeSystemSaturation
NodeSystemdServiceCrashlooping NodeSystemdServiceFailed NodeTextFileCollectorScrapeError TargetDown
"""


def match_runbook(alertname, library=LIBRARY, **labels):
    return library.match({"alertname": alertname, "severity": "critical", **labels}).name


@pytest.mark.parametrize(
    ("runbook", "alertnames"),
    {
        "gpu-row-remap-failure": ["NvidiaGpuRowRemappingFailed"],
        "gpu-row-remap-pending": ["AutopilotRemappedRowsActive", "GPU Row Remap"],
        "gpu-ecc-errors": ["NvidiaSmiDoubleEccError", "NvidiaGpuUncorrectableMemoryErrors", "GPU ECC"],
        "gpu-missing": ["NodeGpuCountChanged", "GPU Count"],
        "gpu-thermal": ["NvidiaGpuThermalThrottling"],
        "gpu-diagnostics-failed": ["AutopilotDCGMLevel3Errors"],
        "xid-fallen-off-bus": ["GPU Bus"],
        "infiniband-link": ["IBPortDown", "IBLinkFlapRepeat", "RDMA Link", "RDMA Link Flapping"],
        "host-memory-errors": ["HostEdacUncorrectableErrorsDetected"],
        "host-sensors": ["HostNodeOvertemperatureAlarm", "IpmiTemperatureSensorCritical", "IpmiFanSpeedZero"],
        "metrics-missing": ["NvidiaDcgmExporterUpButNoGpuMetrics"],
        # These do not prove that a node is faulty.
        "default-page": ["InfinibandSwitchFanStatus", "GPU Xid", "DmesgGPUFault", "IBLinkFlap"],
    }.items(),
)
def test_public_hardware_alerts_match_the_runbook_of_their_fault(runbook, alertnames):
    assert {match_runbook(alertname, node="gpu-1") for alertname in alertnames} == {runbook}


def test_no_kube_prometheus_alert_reaches_a_cordon_step():
    for alertname in KUBE_PROMETHEUS_NODE_ALERTS.split():
        labels = {"alertname": alertname, "severity": "critical", "node": "gpu-1"}
        for step in LIBRARY.match(labels).steps:
            if step.do == "cordon":
                assert not step.when.labels.matches(labels), alertname


@pytest.mark.parametrize(
    ("alertname", "labels"),
    [
        ("GpuXidFatal", {"xid": "79"}),
        ("GPUXIDError", {"XID": "79"}),
        ("XidError", {"Xid": "079"}),
        ("kernel_xid", {"xid": "79"}),
        ("NvidiaGpuFatalXidError", {"err_code": "79"}),
        ("HardwareFault", {"xid": "79", "gpu": "3"}),
        ("HardwareFault", {"xid": "79", "UUID": "GPU-5c89852c"}),
    ],
)
def test_gpu_alert_with_an_xid_code_matches_that_code(alertname, labels):
    assert match_runbook(alertname, **labels) == "xid-fallen-off-bus"


@pytest.mark.parametrize(
    ("alertname", "labels"),
    [
        ("PGXIDWraparound", {}),
        ("PGXIDWraparound", {"xid": "79", "node": "gpu-1"}),
        ("PostgresqlLowXidConsumption", {"err_code": "79"}),
        ("OxidizedBackupFailed", {"err_code": "79"}),
        ("TxStuck", {"xid": "7731"}),
        ("TxStuck", {"xid": "13", "node": "gpu-1"}),
        ("GPUXIDError", {"gpu": "3"}),
        ("GpuPowerHigh", {"gpu": "3", "err_code": "79"}),
    ],
)
def test_alert_that_reports_no_gpu_xid_is_paged_by_severity(alertname, labels):
    assert match_runbook(alertname, **labels) == "default-page"


@pytest.mark.parametrize(
    ("runbook", "severities"),
    {
        "default-page": [
            "P0",
            "p1",
            "sev0",
            "SEV1",
            "sev-1",
            "Sev 1",
            "CRIT",
            "urgent",
            "disaster",
            "Critical",
        ],
        "default-ticket": ["warning", "WARN", "p2", "sev3", "unheard-of", ""],
        "default-record": ["info", "INFO", "none", "debug"],
    }.items(),
)
def test_default_severities_cover_the_usual_spellings(runbook, severities):
    assert {match_runbook("StorageUnavailable", severity=severity) for severity in severities} == {runbook}


def test_configured_severities_override_only_the_values_that_they_list():
    severities = Severities(page=("SEV-2", "info"), ticket=("error",), record=("Warning",))
    library = load_library(RunbookSettings(), (), severities)
    expected = {
        "sev2": ("default-page", "critical"),
        "info": ("default-page", "critical"),
        "critical": ("default-page", "critical"),
        "error": ("default-ticket", "warning"),
        "warning": ("default-record", "info"),
    }
    assert {
        severity: (
            match_runbook("A", library, severity=severity),
            library.get_severity({"severity": severity}),
        )
        for severity in expected
    } == expected


def test_severity_in_two_lists_is_rejected():
    with pytest.raises(ValueError, match="'P-2' is in both page and record"):
        Severities(page=("p2",), record=("P-2",))
