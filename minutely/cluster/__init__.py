"""Several machines on one PostgreSQL: nodes, placement, shards and failover. One machine is a cluster of one."""

from functools import partial

from minutely.cluster import placement, routes
from minutely.cluster.membership import Member
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.store.database import Store


def plug(service: Service) -> None:
    service.store.placement = partial(placement.ClusterSlots, service)
    service.blueprints.append(routes.routes)
    if service.store.is_shared:
        Member(service)


def postgres_store(url: str) -> Store:
    if not url.startswith(("postgresql://", "postgres://")):
        raise Refusal("--database is a PostgreSQL URL: postgresql://USER:PASSWORD@HOST/NAME")
    try:
        from minutely.cluster.postgres import PostgresStore
    except ImportError:
        raise Refusal("--database needs the extra: install minutely[postgres]") from None
    return PostgresStore(url)
