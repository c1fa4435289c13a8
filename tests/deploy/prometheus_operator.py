"""Emulates the Prometheus Operator: converts its objects into Alertmanager's configuration."""

import re

import yaml

from tests.support.programs import ROOT


def read_documented_config():
    """Alertmanager's own configuration, as docs/helm.md tells the reader to write it."""
    match = re.search(
        r'title="kube-prometheus-stack.yaml"\n(.*?)```', (ROOT / "docs/helm.md").read_text(), re.S
    )
    return yaml.safe_load(match[1])["alertmanager"]["config"]


def build_alertmanager_config(objects, webhook=None):
    """Each AlertmanagerConfig's route goes before the user's, and continues.

    Receivers send nowhere, unless `webhook` turns one of the operator's webhooks into Alertmanager's.
    """
    config = read_documented_config()
    for manifest in objects:
        prefix = "{namespace}/{name}/".format(**manifest["metadata"])
        route = {
            re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in manifest["spec"]["route"].items()
        }
        route["matchers"] = ['{name}{matchType}"{value}"'.format(**matcher) for matcher in route["matchers"]]
        config["route"]["routes"].insert(
            0, route | {"receiver": prefix + route["receiver"], "continue": True}
        )
        for receiver in manifest["spec"]["receivers"]:
            hooks = [webhook(hook) for hook in receiver.get("webhookConfigs", ())] if webhook else []
            config["receivers"].append({"name": prefix + receiver["name"], "webhook_configs": hooks})
    return config
