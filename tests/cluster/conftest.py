import os
import shutil
import subprocess
from typing import NamedTuple

import psutil
import pytest
from harness import free_port, until

PGBOUNCER_CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {users}
pool_mode = transaction
"""


class Pool(NamedTuple):
    process: subprocess.Popen
    port: int
    server_port: int

    def url(self, direct_url):
        return direct_url.replace(f":{self.server_port}/", f":{self.port}/")


@pytest.fixture
def pgbouncer(postgres):
    """A pool in transaction mode. To its clients, SIGSTOP is a network that has gone silent."""
    import psycopg

    program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    with psycopg.connect(postgres.url("postgres")) as connection:
        roles = connection.execute("SELECT usename FROM pg_user").fetchall()
    users = postgres.folder / "pgbouncer-users"
    users.write_text("".join(f'"{name}" ""\n' for (name,) in roles))
    port = free_port()
    config = postgres.folder / "pgbouncer.ini"
    config.write_text(PGBOUNCER_CONFIG.format(server_port=postgres.port, port=port, users=users))
    with subprocess.Popen(
        [program, config], user=postgres.user, stderr=subprocess.DEVNULL
    ) as process:
        until(lambda: psutil.Process(process.pid).net_connections())
        yield Pool(process, port, postgres.port)
        process.kill()
