"""Approvers as they are deployed. Nothing here runs their pods."""

from pathlib import Path

import yaml

from approver.sandbox import rights
from approver.sandbox.resources import CONFIG_MAPS, Resource, manifest

DEPLOYMENTS = Resource("apps/v1", "Deployment", namespaced=True)
MANIFEST = Path(__file__).parents[2] / "manifests/openshift/machine-approver.yaml"


def ours(config=None):
    objs = list(filter(None, yaml.safe_load_all(MANIFEST.read_text())))
    for each in objs:
        if each["kind"] == "ConfigMap" and config is not None:
            each["data"]["config.yaml"] = config
    return objs


def openshifts(config, *flags, name="machine-approver", namespace=rights.NAMESPACE):
    container = {
        "name": "machine-approver-controller",
        "image": "approver",
        "command": ["/usr/bin/machine-approver"],
        "args": ["--config=/etc/config/config.yaml", "-v=2", "--logtostderr", *flags],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/config"}],
    }
    pod = {
        "serviceAccountName": "machine-approver-sa",
        "containers": [{"name": "proxy", "image": "proxy", "args": ["--v=x"]}, container],
        "volumes": [{"name": "config", "configMap": {"name": f"{name}-config"}}],
    }
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return [
        manifest(DEPLOYMENTS, name, namespace, spec=spec),
        manifest(CONFIG_MAPS, f"{name}-config", namespace, data={"config.yaml": config}),
    ]
