"""Keep each run's labels, and each result's temperature and clock"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("runs", sa.Column("labels", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("results", sa.Column("temperature_c", sa.Double()))
    op.add_column("results", sa.Column("clock_mhz", sa.Double()))
    # The rebuild that follows fills them from the stored runs.
    op.execute("UPDATE state SET derivation = NULL")
