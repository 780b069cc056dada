"""`workingDirectory`."""

from collections.abc import Iterable

from ...config.errors import Failure
from ...connections.workspace.files import WithFiles, keep_matching
from ...connections.workspace.folders import WORK, area_of, make_durable, remove, renew
from ...connections.workspace.rendering import Renderer
from ...engine.runs.contracts import Branch, Group, Outputs, Tasks
from ...engine.runs.job import Job
from ...engine.threads import in_thread


class WorkingDirectory(Group, WithFiles):
    """Runs tasks one after another, with one folder for all their scripts. Outputs:
    `outputFiles`."""

    nested = frozenset({"tasks"})
    lends = frozenset({"workingDir"})
    lacks = {"cache": "remove it; a Python script's dependencies are cached in any case"}

    tasks: Tasks
    """The tasks. If one fails, the folder is kept with the run, for a restart."""

    def branches(self) -> Iterable[Branch]:
        return [Branch(("tasks",), self.tasks)]

    async def run(self, job: Job) -> Outputs:
        """Each stage is on disk before the next begins, since a crash can come between any two."""
        area, memo = area_of(job), job.record.memo
        folder = area / WORK
        renderer = Renderer(job, area, workingDir=str(folder))
        # In `errors` or `finally`, all of its tasks run again when the run is restarted.
        turn = job.run.restarts if job.place.cleanup else 0
        if memo.get("filled") != turn:
            await in_thread(renew, area, WORK)
            await self.bring_files(renderer, folder)
            await make_durable(folder)
            job.remember(filled=turn)
        is_emptied = memo.get("emptied") == turn
        if not is_emptied and not folder.is_dir():
            raise Failure(f"its folder {folder} is gone, with the work of its earlier tasks")
        if not await job.sequence(self.tasks, job.inside.lending(**renderer.lent)):
            return None
        if not is_emptied:
            patterns = await self.output_patterns(renderer, folder)
            files = await keep_matching(job, folder, patterns.values())
            await in_thread(job.executor.files.sync, job.written)
            if patterns:
                job.output({"outputFiles": files})
            job.remember(emptied=turn)
            await job.durable()
        await in_thread(remove, area)
        return None
