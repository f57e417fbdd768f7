"""Which user holds the other end of a local TCP connection."""

import os
import socket
import struct
from contextlib import suppress

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
ALL_STATES = NO_COOKIE = 0xFFFFFFFF
ESTABLISHED, FIN_WAIT1, FIN_WAIT2 = 1, 4, 5


def user_of(connection: socket.socket) -> int | None:
    """The uid, or None if it cannot be known."""
    with suppress(OSError, ValueError, struct.error, AttributeError):  # Only Linux has AF_NETLINK.
        return _ask_linux(connection)
    with suppress(OSError):
        return _search_own_processes(connection)
    return None


def _search_own_processes(connection: socket.socket) -> int | None:
    """Slower, but it works on a Mac too, where a user may see the connections of that user's processes alone."""
    import psutil

    ends = connection.getpeername()[:2], connection.getsockname()[:2]
    for process in reversed(
        list(psutil.process_iter(["uids"]))
    ):  # The caller is likely to be among the newest.
        with suppress(psutil.Error):
            is_own = process.info["uids"] and set(process.info["uids"]) == {os.geteuid()}
            if is_own and any(
                (each.laddr, each.raddr) == ends for each in process.net_connections("tcp")
            ):
                return os.geteuid()
    return None


def _ask_linux(connection: socket.socket) -> int | None:
    """See sock_diag(7)."""
    family = connection.family
    (their_host, their_port), (our_host, our_port) = (
        connection.getpeername()[:2],
        connection.getsockname()[:2],
    )
    addresses = socket.inet_pton(family, their_host), socket.inet_pton(family, our_host)
    request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, ALL_STATES)
    request += struct.pack(
        "!HH16s16sIII", their_port, our_port, *addresses, 0, NO_COOKIE, NO_COOKIE
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(
            struct.pack("=IHHII", 16 + len(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
            + request
        )
        kind, state, uid, inode = struct.unpack_from(
            "=4xH10xxB62xII", kernel.recv(1024, socket.MSG_DONTWAIT)
        )
    # A socket that was closed has no inode, and shows as root's.
    is_open = kind == SOCK_DIAG_BY_FAMILY and state in (ESTABLISHED, FIN_WAIT1, FIN_WAIT2) and inode
    return uid if is_open else None
