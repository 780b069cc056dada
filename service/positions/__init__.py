"""Showing, moving and resetting positions."""

from .moving import Move
from .resetting import Reset
from .showing import Listing, known, read

__all__ = ["Listing", "Move", "Reset", "known", "read"]
