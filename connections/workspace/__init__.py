"""The working directory of a script or of a DuckDB task, and the files that go in and out."""
