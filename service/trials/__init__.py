"""Trying a flow on made-up input, with stand-ins for all that is outside it.

Start with `given.py` and `outcome.py`; `trial.py` leads from one to the other.
"""
