"""Find a run's verification, its rates under a node's load, and its health symptoms without its document"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("verification", sa.Uuid()))
    op.add_column("runs", sa.Column("load_rates", sa.JSON()))
    op.add_column("runs", sa.Column("symptoms", sa.JSON()))
    for column, owner in (("verification", "machine"), ("load_rates", "device")):
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(
            f"ix_runs_{column}", "runs", [owner, "started_at"], sqlite_where=is_set, postgresql_where=is_set
        )
