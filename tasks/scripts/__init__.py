"""Shell and Python scripts, run as local processes, and the folder that several can share."""

from .directory import WorkingDirectory
from .python import PythonCommands, PythonScript
from .shell import ShellCommands, ShellScript

__all__ = ["PythonCommands", "PythonScript", "ShellCommands", "ShellScript", "WorkingDirectory"]
