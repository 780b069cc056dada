"""Headrace, its peers and the server's own limit, side by side. See docs/performance.md."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".cache/bench"
GIVE_UP_SECONDS = 300
"""No wait is longer."""

sys.path.insert(0, str(ROOT / "tools"))
