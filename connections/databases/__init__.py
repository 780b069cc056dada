"""What MySQL, PostgreSQL and DuckDB share for users' own SQL. Each adds a `Session`."""
