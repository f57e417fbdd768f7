"""Several machines on one PostgreSQL: nodes, placement, shards and failover.

One machine is a cluster of one, which needs no heartbeat. membership.py explains the leases.
"""

from functools import partial

from minutely.cluster import placement, routes
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.store.database import Store


def plug(service: Service) -> None:
    service.store.placement = partial(placement.ClusterSlots, service)
    service.blueprints.append(routes.routes)
    service.list_nodes = routes.view_all
    if service.store.is_shared:
        from minutely.cluster import membership  # A lone daemon need not load it.

        membership.plug(service)


def postgres_store(url: str) -> Store:
    if not url.startswith(("postgresql://", "postgres://")):
        raise Refusal("--database is a PostgreSQL URL: postgresql://USER:PASSWORD@HOST/NAME")
    try:
        from minutely.store.postgres import PostgresStore
    except ImportError:
        raise Refusal("--database needs the extra: install minutely[postgres]") from None
    return PostgresStore(url)
