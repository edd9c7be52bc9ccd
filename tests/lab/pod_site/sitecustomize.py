"""Cluster DNS for a stand-in pod: answers from the node's file, and never asks a name server."""

import json
import os
import socket
from pathlib import Path

_numeric_lookup = socket.getaddrinfo


def _lookup(host, port, *_args, **_options):
    if host == "127.0.0.1":
        return _numeric_lookup(host, port, socket.AF_INET, socket.SOCK_STREAM)
    ports = json.loads(Path(os.environ["LAB_SERVICES"]).read_text()).get(host)
    if not ports:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return [answer for each in ports for answer in _lookup("127.0.0.1", each)]


socket.getaddrinfo = _lookup
