"""The emergency stop: while ConfigMap `machine-approver-pause` exists, nothing is approved."""

import time

from approver.kube.client import Client
from approver.kube.informer import Informer
from approver.kube.mirror import Mirror
from approver.kube.resource import Resource
from approver.model.configmap import ConfigMap, read_configmap
from approver.rules.reasons import Reason
from approver.rules.verdict import Check
from approver.runtime.store import Store

NAME = "machine-approver-pause"


def pause_in(namespace: str) -> Resource:
    """With no namespace, one in any namespace counts."""
    return Resource("configmaps", "", "v1", namespace, NAME)


class Pause:
    def __init__(self, client: Client, namespace: str) -> None:
        self.store = Store[ConfigMap](f"configmaps/{NAME}")
        mirror = Mirror(self.store, lambda obj, _: read_configmap(obj))
        self.informer = Informer(client, pause_in(namespace), mirror)

    @property
    def exists(self) -> bool:
        return len(self.store) > 0

    def objection(self) -> Check | None:
        wanted = f"no ConfigMap {NAME}"
        if doubt := self.store.doubt(time.monotonic()):  # A stop we cannot see is still a stop.
            return Check(False, Reason.UNVERIFIED, wanted, f"unknown: {doubt}")
        for found in self.store.all():
            return Check(False, Reason.PAUSED, wanted, f"one in namespace {found.namespace}")
        return None
