"""The connections in `headrace.yaml`, for the API.

`entries` reads them, and `usage` finds the flows that name them or a secret. `forms` gives an entry
out without its passwords, and `drafts` takes it back, to be tested or for `saving`.
"""
