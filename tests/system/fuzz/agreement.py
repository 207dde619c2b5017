"""Whatever request we would approve, the real signer issues with just the names that we judged."""

from collections import Counter

from cryptography import x509

from approver.sandbox.api import ApiError
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.waiting import for_each
from tests.support.api.cluster import Cluster
from tests.system.fuzz.mutators import elements
from tests.system.fuzz.targets import csr, signed_request

MAX_KEPT = 2000
COMMON_NAME, ORGANIZATION = bytes.fromhex("550403"), bytes.fromhex("55040a")


async def check_with_the_signer(inputs):
    async with ControlPlane.start() as plane, Cluster.on(plane) as cluster:
        return await check_on(cluster, inputs)


async def check_on(cluster, inputs):
    counts = Counter()

    async def check(data):
        judged = csr(data)
        try:
            request = await cluster.create(signed_request(data))
        except ApiError as error:
            assert error.status == 422, error  # noqa: PT017
            counts["never stored"] += 1
            return
        issued = x509.load_pem_x509_certificate(
            await cluster.issued(await cluster.approve(request))
        )
        sans = issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        subject = [_in_subject(issued, oid) for oid in (COMMON_NAME, ORGANIZATION)]
        assert subject == [judged.common_names, judged.organizations], data
        assert tuple(str(each.value).lower() for each in sans) == judged.sans, data
        counts["issued as judged"] += 1

    await for_each(inputs, check)
    return dict(counts)


def _in_subject(certificate, wanted):
    """From the bytes: `cryptography` refuses a subject in which the signer has repeated an OU."""
    [(_, fields)] = elements(certificate.tbs_certificate_bytes)
    _, subject = elements(fields)[5]
    pairs = [elements(pair) for _, rdn in elements(subject) for _, pair in elements(rdn)]
    return tuple(value.decode() for (_, oid), (_, value) in pairs if oid == wanted)
