"""The replicas behind a headless Service, each under an address of its own."""

import socket
import time
from urllib.parse import urlsplit

from ..base.errors import FaultError


def replica_urls(url: str, count: int, wait: float) -> list[str]:
    """Every address of the URL's host, once there are `count`: a pod is listed when ready."""
    deadline = time.monotonic() + wait
    while len(urls := _resolve(url)) < count:
        if time.monotonic() >= deadline:
            raise FaultError(
                "replicas",
                f"{len(urls)} of {count} replicas were ready at {url} after {wait:g} s.",
                "See why the others are not: kubectl describe pods.",
                failed=False,
            )
        time.sleep(max(min(1, deadline - time.monotonic()), 0))
    return urls


def _resolve(url: str) -> list[str]:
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
