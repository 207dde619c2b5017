"""A Service. Only that of the API server matters here."""

from approver.model.address import parse_ip
from approver.model.fields import Json, items, text


def read_service_ips(service: Json) -> frozenset[str]:
    written = [*items(service, "spec", "clusterIPs"), text(service, "spec", "clusterIP")]
    return frozenset(filter(None, (parse_ip(text(each)) for each in written)))
