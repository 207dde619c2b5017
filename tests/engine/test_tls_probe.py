import asyncio
import math
from contextlib import asynccontextmanager, nullcontext
from itertools import islice

import pytest
import uvloop

from approver.engine import kubelet_probes
from approver.rules.questions import Handshake, TlsProbe
from approver.sandbox import pki
from approver.sandbox.kubelet_port import KUBELET_PORT, saying_nothing, serving_tls, unused_ips

CA = pki.Authority("test")
OF_A_NODE, SELF_MADE = CA.issue(pki.node_subject("w1")), CA.issue(pki.subject("w1@1700000000"))


@asynccontextmanager
async def replying(ip, reply):
    async def answer(reader, writer):
        await reader.read(4096)
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, ip, KUBELET_PORT):
        yield


def presenting(credential):
    return lambda ip, scratch: serving_tls(ip, lambda: credential, scratch, KUBELET_PORT)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize(
    ("listener", "outcome"),
    [
        (lambda ip, _: nullcontext(), Handshake.NO_ANSWER),
        (lambda ip, _: saying_nothing(ip, KUBELET_PORT), Handshake.OTHER_FAILURE),
        (lambda ip, _: replying(ip, b""), Handshake.OTHER_FAILURE),
        (lambda ip, _: replying(ip, b"HTTP/1.1 400 internal_error\r\n"), Handshake.OTHER_FAILURE),
        (lambda ip, _: replying(ip, bytes.fromhex("15030300020228")), Handshake.OTHER_FAILURE),
        (presenting(None), Handshake.INTERNAL_ERROR),
        (presenting(OF_A_NODE), Handshake.NODE_CERTIFICATE),
        (presenting(SELF_MADE), Handshake.OTHER_CERTIFICATE),
    ],
)
def test_only_the_alert_counts_as_a_new_kubelet(run, listener, outcome, tmp_path, monkeypatch):
    if outcome is Handshake.OTHER_FAILURE:
        monkeypatch.setattr(kubelet_probes, "DIAL_TIMEOUT", 0.5)

    async def probe():
        ip = next(unused_ips())
        async with listener(ip, tmp_path):
            return await kubelet_probes.TlsProber().probe(TlsProbe(ip, KUBELET_PORT, "w1"))

    assert run(probe()).value.last is outcome


async def test_another_outcome_starts_the_time_again_and_a_certificate_is_remembered(tmp_path):
    prober, ip, shown = kubelet_probes.TlsProber(), next(unused_ips()), [None]

    async def probe(credential):
        shown[0] = credential
        return (await prober.probe(TlsProbe(ip, KUBELET_PORT, "w1"))).value

    async with serving_tls(ip, lambda: shown[0], tmp_path, KUBELET_PORT):
        first, second, third, last = [await probe(each) for each in (None, None, OF_A_NODE, None)]
    assert (second, second.showed_certificate_at) == (first, -math.inf)
    assert first.since < third.since == last.showed_certificate_at < last.since


async def test_hosts_that_are_off_do_not_delay_one_that_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(kubelet_probes, "MAX_HANDSHAKES", 1)
    monkeypatch.setattr(kubelet_probes, "DIAL_TIMEOUT", 60)
    prober, (up, dark, spare) = kubelet_probes.TlsProber(), islice(unused_ips(), 3)
    async with presenting(None)(up, tmp_path), saying_nothing(spare, KUBELET_PORT):
        await prober.probe(TlsProbe(up, KUBELET_PORT, "w1"))
        hanging = asyncio.create_task(prober.probe(TlsProbe(spare, KUBELET_PORT, "spare")))
        await asyncio.sleep(0)
        for ip in (up, dark):
            await prober.probe(TlsProbe(ip, KUBELET_PORT, "w1"))
        assert not hanging.done()
        hanging.cancel()
