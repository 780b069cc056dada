"""Queries that the service runs for its callers.

They run in other `processes`, since no limit inside DuckDB bounds all that a query can allocate.
`running` keeps track of them, and gives each as an `order` to a `worker`. `statements` says what
one may be, and what is recorded of it.
"""
