"""Which user holds the other end of a local TCP connection."""

import os
import socket
import struct
from contextlib import suppress

# These numbers and layouts are those of netlink(7) and sock_diag(7).
NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
ALL_STATES = 0xFFFFFFFF
NO_COOKIE = 0xFFFFFFFF
OPEN_STATES = (1, 4, 5)  # ESTABLISHED, FIN_WAIT1 and FIN_WAIT2.
HEADER = struct.Struct("=IHHII")  # Length, type, flags, sequence number and port id.
QUESTION = struct.Struct("=BBxxI")  # Address family, protocol and states.
SOCKET_ID = struct.Struct("!HH16s16sIII")  # Two ports, two addresses, interface and cookie.
REPLY = struct.Struct("=4xH10xxB62xII")  # Type, state, uid and inode. The rest is skipped.


def user_of(connection: socket.socket) -> int | None:
    """The uid, or None if it cannot be known."""
    with suppress(OSError, ValueError, struct.error, AttributeError):  # Only Linux has AF_NETLINK.
        return _ask_linux(connection)
    with suppress(OSError):
        return _search_own_processes(connection)
    return None


def _ask_linux(connection: socket.socket) -> int | None:
    question = QUESTION.pack(connection.family, socket.IPPROTO_TCP, ALL_STATES)
    question += _id_of_other_end(connection)
    header = HEADER.pack(HEADER.size + len(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + question)
        reply = kernel.recv(1024, socket.MSG_DONTWAIT)
    kind, state, uid, inode = REPLY.unpack_from(reply)
    # A socket that was closed has no inode, and shows as root's.
    is_open = kind == SOCK_DIAG_BY_FAMILY and state in OPEN_STATES and inode != 0
    return uid if is_open else None


def _id_of_other_end(connection: socket.socket) -> bytes:
    their_host, their_port = connection.getpeername()[:2]
    our_host, our_port = connection.getsockname()[:2]
    their_address = socket.inet_pton(connection.family, their_host)
    our_address = socket.inet_pton(connection.family, our_host)
    return SOCKET_ID.pack(their_port, our_port, their_address, our_address, 0, NO_COOKIE, NO_COOKIE)


def _search_own_processes(connection: socket.socket) -> int | None:
    """This is slower, but works on a Mac, which shows a user only that user's connections."""
    import psutil

    own_uid = os.geteuid()
    other_end = (connection.getpeername()[:2], connection.getsockname()[:2])
    # The caller is likely to be among the newest processes.
    for process in reversed(list(psutil.process_iter(["uids"]))):
        if set(process.info["uids"] or ()) != {own_uid}:
            continue
        with suppress(psutil.Error):
            if any((end.laddr, end.raddr) == other_end for end in process.net_connections("tcp")):
                return own_uid
    return None
