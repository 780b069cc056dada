"""What the command line and the Python API share of a query.

`asking` chooses its connection and binds its `parameters`. `encoding` turns its answer into bytes
as `output` describes them, for a pipe or a download, and `saving` puts those in a file.
"""
