"""Answers the rules' questions, by reading the API or dialling a host."""

import asyncio
import time
from typing import Any

from approver.cluster import kubelet
from approver.cluster.state import NODES
from approver.kube.client import Client
from approver.kube.errors import KubeError, has_code
from approver.kube.resource import Resource
from approver.model.egress import read_host_subnet
from approver.model.facts import Absent, Fact, Known, Observation
from approver.model.fields import Json, text
from approver.model.node import read_node
from approver.rules.questions import HostSubnet, LiveNode, NetworkType, Question, ServedCertificate

NETWORKS = Resource("networks", "config.openshift.io", "v1", custom=True)
HOST_SUBNETS = Resource("hostsubnets", "network.openshift.io", "v1", custom=True)

# Dials are cheap, and the bound is wide so that hundreds of silent kubelets cannot fill it.
MAX_DIALS = 512


class Observer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._dials = asyncio.Semaphore(MAX_DIALS)

    async def observe(self, question: Question[Any]) -> Observation[Any]:
        """Raises KubeError if the API server does not answer it."""
        began = time.monotonic()
        fact = await self._answer(question)
        return Observation(fact, began, time.monotonic())

    async def _answer(self, question: Question[Any]) -> Fact[Any]:
        match question:
            case LiveNode(name):
                node = await self._client.find(NODES.path_of(name))
                return Absent() if node is None else Known(read_node(node))
            case ServedCertificate():
                async with self._dials:
                    return await kubelet.read_certificate(question)
            case NetworkType():
                network = await self._find_custom(NETWORKS, "cluster")
                return Known(text(network, "status", "networkType")) if network else Absent()
            case HostSubnet(name):
                subnet = await self._find_custom(HOST_SUBNETS, name)
                return Known(read_host_subnet(subnet)) if subnet else Absent()
        raise NotImplementedError(question)

    async def _find_custom(self, resource: Resource, name: str) -> Json | None:
        try:
            return await self._client.find(resource.path_of(name))
        except KubeError as error:
            # Where the API is absent we may lack the right too, and that is no error.
            if has_code(error, 403, 404) and await resource.locate(self._client) is None:
                return None
            raise
