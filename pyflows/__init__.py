"""Flows written in Python.

The service reads a file without running it (`sources`), and has a worker process (`workers`,
`server`) turn it into a flow document (`describing`, `tracing`). Other workers run its tasks
(`pool`, `attempt`). `headrace` exports from `api`, `runtime` and `database`, which import little.
"""
