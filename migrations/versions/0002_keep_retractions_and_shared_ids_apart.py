"""Record why a run was retracted, and which ids several machines share"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "runs", sa.Column("retracted_with_token", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("runs", sa.Column("machine_name", sa.Text()))
    op.add_column("runs", sa.Column("pci_address", sa.Text()))
    # Only the retraction of a token gave several runs the same time.
    op.execute(
        "UPDATE runs SET retracted_with_token = TRUE WHERE retracted_at IN "
        "(SELECT retracted_at FROM runs GROUP BY retracted_at HAVING count(*) > 1)"
    )
    op.create_table(
        "shared_ids",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("keeper", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "id", name="pk_shared_ids"),
    )
