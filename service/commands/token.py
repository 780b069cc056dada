"""`headrace token`."""

from argparse import Namespace

from ..project import Project
from ..tokens import ADMIN, VIEWER, token_of


async def print_token(project: Project, arguments: Namespace) -> int:
    print(token_of(VIEWER if arguments.read_only else ADMIN, project.state_folder))
    return 0
