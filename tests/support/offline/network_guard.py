"""Refuse every host but loopback, before any packet or DNS query leaves.

It guards Python's ``socket`` module, and so httpx, requests, asyncio and smtplib. It cannot see
libraries that open their sockets in C, such as gRPC.
"""

import functools
import ipaddress
import socket


class NetworkRefusedError(OSError):
    """An OSError, so that harmless callers such as ``socket.getfqdn`` carry on as they do offline."""


def install():
    # An audit hook would be too late: `connect` resolves a name before it raises its event.
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
        _guard(socket, name, lambda host, *_, **__: host)
    _guard(socket, "getnameinfo", lambda address, _flags: address[0])
    for name in ("connect", "connect_ex", "sendto"):
        _guard(socket.socket, name, lambda sock, *args: _host(sock, args[-1]))
    _guard(socket.socket, "sendmsg", lambda sock, *args: _host(sock, args[3]) if args[3:] else None)


def _guard(owner, name, host_of):
    unguarded = getattr(owner, name)

    @functools.wraps(unguarded)
    def guarded(*args, **kwargs):
        host = host_of(*args, **kwargs)
        if not is_loopback(host):
            raise NetworkRefusedError(f"Tests may reach only loopback, not {host!r}")
        return unguarded(*args, **kwargs)

    setattr(owner, name, guarded)


def _host(sock, address):
    return address[0] if address and sock.family in (socket.AF_INET, socket.AF_INET6) else None


def is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode()
    if host in (None, "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
