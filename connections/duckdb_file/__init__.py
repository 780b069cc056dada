"""DuckDB databases of users: a file that everything in the process shares, or one task's own."""
