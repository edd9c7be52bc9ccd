"""The network of a stand-in pod: DNS answers from the node's file, and only 127.0.0.1 can be reached."""

import errno
import json
import os
import socket
from pathlib import Path

_numeric_lookup = socket.getaddrinfo
_connect, _connect_ex = socket.socket.connect, socket.socket.connect_ex


def _lookup(host, port, *_args, **_options):
    if host == "127.0.0.1":
        return _numeric_lookup(host, port, socket.AF_INET, socket.SOCK_STREAM)
    pods = json.loads(Path(os.environ["LAB_SERVICES"]).read_text()).get(host, [])
    local_ports = [ports[str(port)] for ports in pods if str(port) in ports]
    if not local_ports:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return [answer for each in local_ports for answer in _lookup("127.0.0.1", each)]


def _may_reach(sock, address):
    return sock.family == socket.AF_UNIX or address[0] == "127.0.0.1"


def _guarded_connect(sock, address):
    if not _may_reach(sock, address):
        raise OSError(errno.ENETUNREACH, f"a stand-in pod reaches only 127.0.0.1, not {address[0]}")
    return _connect(sock, address)


def _guarded_connect_ex(sock, address):
    return _connect_ex(sock, address) if _may_reach(sock, address) else errno.ENETUNREACH


socket.getaddrinfo = _lookup
socket.socket.connect, socket.socket.connect_ex = _guarded_connect, _guarded_connect_ex
