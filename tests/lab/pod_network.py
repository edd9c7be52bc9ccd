"""Every pod shares 127.0.0.1, so each port of a pod stands for a free port there."""

import ipaddress
import itertools
import re

from tests.lab.control_plane import free_ports

# Labels from a reserved range, which nothing dials: the API server refuses loopback in an EndpointSlice.
_ADDRESSES = map(str, ipaddress.ip_network("198.18.0.0/15").hosts())
_ADDRESS_AND_PORT = re.compile(r"(?<![\d.])(127\.0\.0\.1|198\.1[89]\.\d+\.\d+):(\d+)")
_NETWORKS = {}


class PodNetwork:
    def __init__(self, containers):
        self.address = next(_ADDRESSES)
        numbers = {number for container in containers for number in _ports_of(container)}
        self.ports = dict(zip(numbers, free_ports(len(numbers)), strict=True))
        _NETWORKS[self.address] = self

    def local_port(self, number):
        """An undeclared port gets one too, so that a pod never reaches what else listens on this machine."""
        if number not in self.ports:
            self.ports = {number: free_ports(1)[0]} | self.ports
        return self.ports[number]

    def on_loopback(self, words):
        return [self._value(flag, word) for flag, word in itertools.pairwise(["", *words])]

    def _value(self, flag, word):
        if flag in ("--host", "--master-addr"):
            return "127.0.0.1"
        if flag == "--port":
            return str(self.local_port(int(word)))
        return _ADDRESS_AND_PORT.sub(self._routed, word)

    def _routed(self, match):
        network = self if match[1] == "127.0.0.1" else _NETWORKS[match[1]]
        return f"127.0.0.1:{network.local_port(int(match[2]))}"


def _ports_of(container):
    words = [*container.get("command", []), *container.get("args", [])]
    flagged = [int(word) for flag, word in itertools.pairwise(words) if flag == "--port" and word.isdigit()]
    return [port["containerPort"] for port in container.get("ports", [])] + flagged


def headless_records(services, pods):
    """For each headless Service, the ports of each pod that its name stands for."""
    return {
        service["metadata"]["name"]: [pod.network.ports for pod in pods if _lists(service, pod)]
        for service in services
        if service["spec"].get("clusterIP") == "None" and "selector" in service["spec"]
    }


def _lists(service, pod):
    spec, metadata = service["spec"], pod.manifest["metadata"]
    return (
        metadata["namespace"] == service["metadata"]["namespace"]
        and spec["selector"].items() <= metadata.get("labels", {}).items()
        and (not pod.has_ended if spec.get("publishNotReadyAddresses") else pod.ready)
    )
