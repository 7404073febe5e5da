"""The clean tables to the `requests` table."""
