"""The sandbox's `Cluster`, with what only tests ask of an administrator."""

from approver.sandbox import cluster, objects
from approver.sandbox.resources import CONFIG_MAPS, Object, manifest, name_of
from tests.support.api.waiting import consistently

CA_NAMESPACE = "openshift-config-managed"


class Cluster(cluster.Cluster):
    async def publish_signer_ca(self, bundle: bytes | None = None) -> Object:
        """Publish the CA of kubelets' serving certificates where OpenShift does."""
        data = {"ca-bundle.crt": (bundle or self.plane.signer_ca.certificate).decode()}
        await self.ensure_namespace(CA_NAMESPACE)
        config_map = manifest(CONFIG_MAPS, "csr-controller-ca", CA_NAMESPACE, data=data)
        return await self.api.apply(config_map)

    async def approve(self, request: Object) -> Object:
        return await self._decide(request, "Approved")

    async def deny(self, request: Object) -> Object:
        return await self._decide(request, "Denied")

    async def is_pending(self, request: Object) -> bool:
        return not objects.conditions(await self.get(request))

    async def stays_pending(self, *requests: Object, duration: float = 0.5) -> None:
        async def all_pending() -> bool:
            return all([await self.is_pending(request) for request in requests])

        names = ", ".join(map(name_of, requests))
        await consistently(all_pending, f"the Pending state of {names}", duration=duration)

    async def _decide(self, request: Object, outcome: str) -> Object:
        condition = {"type": outcome, "status": "True", "reason": "Administrator"}
        decision = {"status": {"conditions": [condition]}}
        return await self.patch(request, decision, subresource="approval")
