"""What each command prints. The work is done by the operations in `api/`."""
