"""Dials kubelets. Nothing is sent but a TLS handshake."""

import asyncio
import math
import ssl
import time
from functools import lru_cache

from cachetools import TTLCache
from cryptography import x509

from approver.model.facts import Absent, Fact, Known
from approver.model.pkcs10 import read_names
from approver.rules.questions import KNOCK_EVERY, Certificate, Knock, ServedCertificate

DIAL_TIMEOUT = 3


class Knocker:
    """Knows since when each port has answered. A refusal or a long pause starts that again."""

    def __init__(self) -> None:
        self._open_since: TTLCache[Knock, float] = TTLCache(math.inf, ttl=3 * KNOCK_EVERY)

    async def knock(self, door: Knock) -> Fact[float]:
        try:
            async with asyncio.timeout(DIAL_TIMEOUT):
                loop = asyncio.get_running_loop()
                transport, _ = await loop.create_connection(asyncio.Protocol, door.ip, door.port)
        except OSError:
            self._open_since.pop(door, None)
            return Absent()
        transport.close()
        since = self._open_since[door] = self._open_since.get(door, time.monotonic())
        return Known(since)


async def read_certificate(question: ServedCertificate) -> Fact[Certificate]:
    where = f"{question.ip} port {question.port}"
    try:
        tls = _trusting(question.ca_bundle)
    except (ssl.SSLError, ValueError):
        return Absent("no usable certificate in the kubelet CA bundle")
    try:
        async with asyncio.timeout(DIAL_TIMEOUT):
            transport, _ = await asyncio.get_running_loop().create_connection(
                asyncio.Protocol, question.ip, question.port, ssl=tls, server_hostname=question.ip
            )
    except ssl.SSLCertVerificationError as error:
        return Absent(f"at {where} one that is not valid: {error.verify_message}")
    except TimeoutError:
        return Absent(f"no answer from {where} in {DIAL_TIMEOUT}s")
    except ConnectionRefusedError:
        return Absent(f"nothing listening at {where}")
    except OSError:  # Which is also how a kubelet without a certificate answers.
        return Absent(f"no TLS handshake with {where}")
    try:
        der = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        certificate = x509.load_der_x509_certificate(der)
        names = read_names(certificate.subject, certificate.extensions)
        return Known(Certificate(names, certificate.not_valid_after_utc.timestamp()))
    except Exception as error:  # cryptography's errors have no common base.
        return Absent(f"at {where} one that we cannot read: {error}")
    finally:
        transport.abort()


@lru_cache(maxsize=2)
def _trusting(ca_bundle: str) -> ssl.SSLContext:
    # Not create_default_context: given an empty bundle, it would trust the system's CAs.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=ca_bundle.encode("ascii", errors="ignore").decode())
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, any member of it is an anchor.
    tls.hostname_checks_common_name = False
    return tls
