"""What auditors select by: the facts of chats, people, usage, uploads, the trail and tombstones."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "2"
down_revision = "1"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "chat_facts",
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("account_id", sa.Text, nullable=False),
        sa.Column("door", sa.Text, nullable=False),
        sa.Column("origin_id", sa.Text),
        sa.Column("origin_kind", sa.Text),
        sa.Column("created_at", _TIME, nullable=False),
        sa.Column("changed_at", _TIME, nullable=False),
        sa.Column("hidden", sa.Boolean, nullable=False),
        sa.Column("erased", sa.Boolean, nullable=False),
        sa.Index("chat_facts_in_order", "sequence"),
        sa.Index("chat_facts_by_account", "account_id", "sequence"),
        sa.Index("chat_facts_by_origin", "origin_id", postgresql_where=sa.text("origin_id is not null")),
    )
    op.create_table(
        "chat_people",
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("reply_id", sa.Text, primary_key=True),
        sa.Column("person_id", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Index("chat_people_by_person", "person_id"),
    )
    op.create_table(
        "completions",
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True),
        sa.Column("place", sa.Integer, primary_key=True),
        sa.Column("reply_id", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("cached_tokens", sa.BigInteger, nullable=False),
        sa.Column("reasoning_tokens", sa.BigInteger, nullable=False),
        sa.Column("estimated", sa.Boolean, nullable=False),
        sa.Column("cost", sa.Double),
        sa.Column("first_output_seconds", sa.Double),
        sa.Column("seconds", sa.Double),
        sa.Index("completions_by_day", "day"),
    )
    op.create_table(
        "uploads",
        sa.Column("attachment_id", sa.Text, primary_key=True),
        sa.Column("account_id", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Index("uploads_by_account", "account_id", "owner"),
    )
    op.create_table(
        "trail",
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("time", _TIME, nullable=False),
        sa.Column("terms", ARRAY(sa.Text), nullable=False),
        sa.Index("trail_by_term", "terms", postgresql_using="gin"),
    )
    op.create_table(
        "tombstones",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("tombstone", sa.Text, nullable=False),
        sa.Index("tombstones_in_order", "sequence"),
    )
