"""Alembic runs this file, on the connection that `upgrade` has locked."""

from alembic import context

connection = context.config.attributes["connection"]
# Named, or a scratch schema would take the live one's version for its own.
schema = connection.exec_driver_sql("select current_schema()").scalar()
context.configure(connection=connection, version_table_schema=schema)
context.run_migrations()
