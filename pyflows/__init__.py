"""Flows written in Python.

The service reads a file without running it (`sources`), and has a worker process (`workers`,
`server`) turn it into a flow document (`describing`, `tracing`). Other workers run its tasks
(`attempt`). What `headrace` exports is in `api`, `runtime` and `database`; those import little.
"""
