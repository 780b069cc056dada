"""Queries that the service runs for its callers.

Each has a process of its own, since no limit inside DuckDB bounds all that a query can allocate.
`running` keeps track of them, gives each an `order`, and hears from its `worker`. `statements` says
what one may be, and what is recorded of it.
"""
