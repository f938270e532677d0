"""Alembic runs this file, on the connection that `upgrade` has locked."""

from alembic import context

connection = context.config.attributes["connection"]
# Without naming the schema, a scratch schema would read the live one's version.
schema = connection.exec_driver_sql("select current_schema()").scalar()
context.configure(connection=connection, version_table_schema=schema)
context.run_migrations()
