"""The replicas behind a headless Service, each with its own address."""

import http.client
import socket
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from ..base.errors import FaultError
from ..base.events import Note, OnEvent
from ..base.gate_protocol import OPEN, OVERRIDE_ANNOTATION, VERDICT_PATH, GateVerdict
from .client import printable

_GATE_SECONDS = 5


def replica_urls(url: str, count: int, wait: float, gates: str | None, on_event: OnEvent) -> list[str]:
    """Every address of the URL's host, once there are `count`: a pod is listed when ready.

    `gates` lists the same pods from their start, so that a failed gate ends the wait.
    """
    deadline, doubts = time.monotonic() + wait, set()
    while True:
        holding = list(_holding_gates(gates)) if gates else []
        for verdict in holding:
            if verdict.state == "fail":
                raise _held(verdict)
            if (doubt := _doubt(verdict)) not in doubts:
                doubts.add(doubt)
                on_event(Note(doubt))
        if len(urls := addresses_of(url)) >= count:
            return urls
        if time.monotonic() >= deadline:
            message = f"{len(urls)} of {count} replicas were ready at {url} after {wait:g} s."
            remedy = "See why the others are not ready: kubectl describe pods."
            raise FaultError("replicas", " ".join([message, *map(_doubt, holding[:1])]), remedy, failed=False)
        time.sleep(max(min(1, deadline - time.monotonic()), 0))


def _held(verdict: GateVerdict) -> FaultError:
    remedy = (
        f"Full report: kubectl logs {verdict.pod} -c gate. Apply a corrected recipe, or let the pod serve as it is: "
        f"kubectl annotate pod {verdict.pod} {OVERRIDE_ANNOTATION}={OPEN}"
    )
    return FaultError("gate", printable(f"Pod {verdict.pod} is held. {verdict.cause}"), remedy, failed=True)


def _doubt(verdict: GateVerdict) -> str:
    return printable(f"The gate of pod {verdict.pod} has no verdict yet. {verdict.cause}")


def _holding_gates(url: str) -> Iterator[GateVerdict]:
    """A gate that does not answer is starting or stopping."""
    for address in addresses_of(url):
        connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=_GATE_SECONDS)
        try:
            connection.request("GET", VERDICT_PATH)
            verdict = GateVerdict.from_json(connection.getresponse().read())
        except (OSError, ValueError, TypeError, http.client.HTTPException):
            continue
        finally:
            connection.close()
        if verdict.holds:
            yield verdict


def addresses_of(url: str) -> list[str]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        found = socket.getaddrinfo(parts.hostname, port, type=socket.SOCK_STREAM)
    except OSError:
        return []
    # A pod in a dual-stack cluster has two addresses and must count once.
    family = min((each[0] for each in found), default=None)
    addresses = sorted({(str(each[4][0]), int(each[4][1])) for each in found if each[0] == family})
    hosts = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in addresses]
    return [parts._replace(netloc=host).geturl() for host in hosts]
