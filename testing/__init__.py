"""Kits for the tests of plugins. They need pytest, which the rest of Headrace does not."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.sinks")
