"""Connects to kubelets. It sends nothing but a TLS handshake."""

import asyncio
import math
import ssl
import time
from functools import cache, lru_cache

from cachetools import TTLCache
from cryptography import x509

from approver.model.facts import Absent, Fact, Known
from approver.model.pkcs10 import read_names
from approver.model.request import NODE_PREFIX
from approver.rules.questions import (
    PROBE_INTERVAL,
    Certificate,
    Handshake,
    Handshakes,
    ServedCertificate,
    TcpProbe,
    TlsProbe,
)

DIAL_TIMEOUT = 3
MAX_HANDSHAKES = 256  # For hosts that answer, and as many again for those that do not.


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


class TlsProber:
    """Tracks how each port's TLS handshakes end. A long gap starts a port's history again."""

    def __init__(self) -> None:
        self._history: TTLCache[TlsProbe, Handshakes] = TTLCache(math.inf, ttl=3 * PROBE_INTERVAL)
        self._answering_nodes: TTLCache[str, bool] = TTLCache(math.inf, ttl=3 * PROBE_INTERVAL)
        # Anyone who has the bootstrap credential can ask for thousands of hosts that are off. A
        # host that answers must not queue behind those, or its settle time would keep restarting.
        self._slots = {each: asyncio.Semaphore(MAX_HANDSHAKES) for each in (True, False)}

    async def probe(self, endpoint: TlsProbe) -> Fact[Handshakes]:
        async with self._slots[endpoint.node in self._answering_nodes]:
            last = await _shake_hands(endpoint)
        if last is Handshake.INTERNAL_ERROR:
            self._answering_nodes[endpoint.node] = True
        now = time.monotonic()
        before = self._history.get(endpoint, Handshakes(last, now, -math.inf))
        has_certificate = last in (Handshake.NODE_CERTIFICATE, Handshake.OTHER_CERTIFICATE)
        self._history[endpoint] = Handshakes(
            last,
            since=before.since if last is before.last else now,
            showed_certificate_at=now if has_certificate else before.showed_certificate_at,
        )
        return Known(self._history[endpoint])


async def _shake_hands(endpoint: TlsProbe) -> Handshake:
    loop, protocol, tcp = asyncio.get_running_loop(), asyncio.Protocol(), None
    try:
        async with asyncio.timeout(DIAL_TIMEOUT):
            tcp, _ = await loop.create_connection(lambda: protocol, endpoint.ip, endpoint.port)
            tls = await loop.start_tls(tcp, protocol, _tls_context_for_any_certificate())
        if tls is None:  # The host closed the connection at once, but not before the handshake.
            return Handshake.OTHER_CERTIFICATE
        der = tls.get_extra_info("ssl_object").getpeercert(binary_form=True)
        tls.abort()
    except OSError as error:
        if isinstance(error, ssl.SSLError) and error.reason == "TLSV1_ALERT_INTERNAL_ERROR":
            return Handshake.INTERNAL_ERROR
        return Handshake.OTHER_FAILURE if tcp else Handshake.NO_ANSWER
    finally:
        if tcp:
            tcp.abort()
    return Handshake.NODE_CERTIFICATE if _is_for_a_node(der) else Handshake.OTHER_CERTIFICATE


def _is_for_a_node(der: bytes) -> bool:
    try:
        subject = x509.load_der_x509_certificate(der).subject
        return any(str(each.value).startswith(NODE_PREFIX) for each in subject)
    except Exception:  # cryptography's errors have no common base.
        return False


@cache
def _tls_context_for_any_certificate() -> ssl.SSLContext:
    """Nothing is trusted because of this handshake: any certificate is a reason to refuse."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    tls.set_ciphers("DEFAULT:@SECLEVEL=0")  # So that a weak certificate is seen too.
    return tls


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
