"""Watches the MachineSets of one Machine API. No approval depends on them."""

from dataclasses import replace

from approver.kube.client import Client
from approver.kube.informer import SLOW_ABSENT_POLL, Informer
from approver.kube.reflector import Reflector
from approver.kube.resource import Resource
from approver.machinesets.machineset import MachineSet, read_machine_set
from approver.runtime.store import Store


def machine_sets_of(machines: Resource, client: Client) -> Informer[MachineSet]:
    store = Store[MachineSet](f"machinesets.{machines.group}")
    reflector = Reflector(store, lambda obj, _: read_machine_set(obj))
    return Informer(client, replace(machines, plural="machinesets"), reflector, SLOW_ABSENT_POLL)
