"""Editing the files in `flows/` through the service."""
