"""Asks Linux which user holds the other end of a local TCP connection: see sock_diag(7)."""

import socket
import struct
import sys

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
ALL_STATES = NO_COOKIE = 0xFFFFFFFF
ESTABLISHED, FIN_WAIT1, FIN_WAIT2 = 1, 4, 5


def user_of(connection: socket.socket) -> int | None:
    """The uid, or None if it cannot be known."""
    if sys.platform != "linux":
        return None
    family = connection.family
    try:
        (their_host, their_port), (our_host, our_port) = connection.getpeername()[:2], connection.getsockname()[:2]
        addresses = socket.inet_pton(family, their_host), socket.inet_pton(family, our_host)
        request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, ALL_STATES)
        request += struct.pack("!HH16s16sIII", their_port, our_port, *addresses, 0, NO_COOKIE, NO_COOKIE)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(struct.pack("=IHHII", 16 + len(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0) + request)
            kind, state, uid, inode = struct.unpack_from("=4xH10xxB62xII", kernel.recv(1024, socket.MSG_DONTWAIT))
    except (OSError, ValueError, struct.error):
        return None
    # A socket that was closed has no inode, and shows as root's.
    is_open = kind == SOCK_DIAG_BY_FAMILY and state in (ESTABLISHED, FIN_WAIT1, FIN_WAIT2) and inode
    return uid if is_open else None
