"""Bind a database to one cluster. Replicas execute one another's actions, so they must share a cluster."""

from msgspec import Struct

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.policy import ClusterName
from burnwarden.store.database import Connection, Database
from burnwarden.store.named_documents import NamedDocument


class DatabaseOwner(Struct, forbid_unknown_fields=True):
    cluster_name: str = ""


_OWNER = NamedDocument("database owner", DatabaseOwner)


async def claim_database(database: Database, cluster: ClusterName) -> None:
    """Store `cluster.value`, or raise RejectedError if the database belongs to another cluster."""

    async def store_owner(connection: Connection) -> None:
        stored_name = (await _OWNER.lock(connection)).cluster_name
        if stored_name not in ("", cluster.value, *cluster.previous_values):
            configured_name = repr(cluster.value) if cluster.value else "unset"
            raise RejectedError(
                f"the database belongs to cluster {stored_name!r}, but `cluster.value` is {configured_name}. "
                f"Give each cluster its own database. If this cluster was renamed, add {stored_name!r} "
                "to `cluster.previous_values`"
            )
        await _OWNER.write(connection, DatabaseOwner(cluster.value))

    await database.write(store_owner)
