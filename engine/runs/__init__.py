"""Flows of tasks: their contracts, their graph, and running them."""
