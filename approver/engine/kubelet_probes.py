"""Connects to kubelets. It sends nothing but a TLS handshake."""

import asyncio
import math
import ssl
import time
from functools import lru_cache

from cachetools import TTLCache
from cryptography import x509

from approver.model.facts import Absent, Fact, Known
from approver.model.pkcs10 import read_names
from approver.rules.questions import PROBE_INTERVAL, Certificate, ServedCertificate, TcpProbe

DIAL_TIMEOUT = 3


class TcpProber:
    """Tracks since when each port has been open. A refusal or a long gap resets that."""

    def __init__(self) -> None:
        self._open_since: TTLCache[TcpProbe, float] = TTLCache(math.inf, ttl=3 * PROBE_INTERVAL)

    async def probe(self, endpoint: TcpProbe) -> Fact[float]:
        try:
            async with asyncio.timeout(DIAL_TIMEOUT):
                loop = asyncio.get_running_loop()
                transport, _ = await loop.create_connection(
                    asyncio.Protocol, endpoint.ip, endpoint.port
                )
        except OSError:
            self._open_since.pop(endpoint, None)
            return Absent()
        transport.close()
        since = self._open_since[endpoint] = self._open_since.get(endpoint, time.monotonic())
        return Known(since)


async def read_certificate(question: ServedCertificate) -> Fact[Certificate]:
    where = f"{question.ip} port {question.port}"
    try:
        tls = _tls_context_for(question.ca_bundle)
    except (ssl.SSLError, ValueError):
        return Absent("the kubelet CA bundle has no usable certificate")
    try:
        async with asyncio.timeout(DIAL_TIMEOUT):
            transport, _ = await asyncio.get_running_loop().create_connection(
                asyncio.Protocol, question.ip, question.port, ssl=tls, server_hostname=question.ip
            )
    except ssl.SSLCertVerificationError as error:
        return Absent(f"the certificate at {where} is not valid: {error.verify_message}")
    except TimeoutError:
        return Absent(f"{where} did not answer in {DIAL_TIMEOUT}s")
    except ConnectionRefusedError:
        return Absent(f"nothing is listening at {where}")
    except OSError:  # A kubelet without a serving certificate fails in this way too.
        return Absent(f"the TLS handshake with {where} failed")
    try:
        der = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        certificate = x509.load_der_x509_certificate(der)
        names = read_names(certificate.subject, certificate.extensions)
        return Known(Certificate(names, certificate.not_valid_after_utc.timestamp()))
    except Exception as error:  # cryptography's errors have no common base.
        return Absent(f"the certificate at {where} cannot be read: {error}")
    finally:
        transport.abort()


@lru_cache(maxsize=2)
def _tls_context_for(ca_bundle: str) -> ssl.SSLContext:
    # Not create_default_context: given an empty bundle, it would trust the system's CAs.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=ca_bundle.encode("ascii", errors="ignore").decode())
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, any member of it is an anchor.
    tls.hostname_checks_common_name = False
    return tls
