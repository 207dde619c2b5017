"""Reads a kubeconfig that someone else wrote, and that must not make us run or read anything."""

import math
from collections.abc import Iterator
from pathlib import Path

import yaml
from cryptography import x509

from approver.kube.access import Access, Identity
from approver.kube.kubeconfig.merging import MergedKubeconfig, SelectedContext
from approver.kube.kubeconfig.parsing import parse
from approver.kube.kubeconfig.source import decode_pem, headers_for, server_of
from approver.kube.proxy import parse_url, proxy_for
from approver.kube.tls import add_client_certificate, client_context

MAX_BYTES = 128 * 2**10


def read_inline_kubeconfig(content: bytes, origin: str) -> Access:
    """Raises ValueError, with a message that quotes no secret."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 10} KiB")
    if _has_alias(content):
        raise ValueError("it has a YAML alias")
    context = MergedKubeconfig({Path("kubeconfig"): parse(content)}).select(None)
    if refused := list(_refused_fields(context)):
        raise ValueError(f"it has {' and '.join(refused)}, but only inline data is allowed")
    cluster, user = context.cluster, context.user
    url = parse_url(cluster.server, "server")
    if url.scheme != "https":
        raise ValueError("its server is not https://")
    if cluster.insecure_skip_tls_verify:
        raise ValueError("it has insecure-skip-tls-verify, but the server must be verified")

    tls = client_context(decode_pem("certificate-authority", cluster.certificate_authority_data))
    certificate = decode_pem("client-certificate", user.client_certificate_data)
    if certificate is not None:
        add_client_certificate(tls, certificate, decode_pem("client-key", user.client_key_data))
    return Access(
        server=server_of(url),
        origin=origin,
        headers=headers_for(Identity(token=user.token), user, url),
        tls=tls,
        server_name=cluster.tls_server_name or None,
        proxy=proxy_for(url),  # From our own environment.
        expires=_expiry_of(certificate) if certificate else math.inf,
    )


def _refused_fields(context: SelectedContext) -> Iterator[str]:
    cluster, user = context.cluster, context.user
    for value, what in (
        (user.exec, "an exec plugin"),
        (user.auth_provider, "an auth-provider"),
        (cluster.proxy_url, "a proxy-url"),
        (cluster.certificate_authority, "a file path in certificate-authority"),
        (user.client_certificate, "a file path in client-certificate"),
        (user.client_key, "a file path in client-key"),
        (user.token_file, "a file path in tokenFile"),
    ):
        if value:
            yield what


def _has_alias(content: bytes) -> bool:
    """Nested merge keys take exponential time to load."""
    try:
        tokens = yaml.scan(content, yaml.CSafeLoader)
        return any(isinstance(each, yaml.AliasToken) for each in tokens)
    except yaml.YAMLError:
        return False  # Parsing it names the line.


def _expiry_of(certificate: bytes) -> float:
    try:
        return x509.load_pem_x509_certificate(certificate).not_valid_after_utc.timestamp()
    except (ValueError, x509.InvalidVersion):  # OpenSSL has accepted it, and a 401 will tell.
        return math.inf
