"""What the operations on runs share: their replies, their filters and their longer work."""
