"""Child processes: their output, and the end of their whole tree."""

import asyncio
import os
import signal

import psutil
import pytest
import uvloop

from harness import eventually
from headrace.config.errors import Failure
from headrace.connections.processes import minimal_environment, started
from headrace.connections.processes.output import LONGEST_LINE

DAEMON = """(setsid sh -c 'trap "" TERM; echo $$; touch up; exec sleep 300' &)
until [ -e up ]; do sleep 0.01; done
"""


@pytest.fixture
def shell(tmp_path):
    def start(script, grace=0.2, **env):
        env = minimal_environment() | env
        return started(["sh", "-c", script], cwd=tmp_path, env=env, grace=grace)

    return start


def finish(starting):
    async def main():
        async with starting as process:
            return [line async for line in process.lines()], await process.wait()

    return uvloop.run(main())


def test_lines_end_in_any_way_and_bad_bytes_are_shown(shell):
    lines, code = finish(shell(r"printf 'a\r\nb\rc\n\n\377é'; echo d >&2; exit 3"))
    assert [each.text for each in lines if each.stream == "stdout"] == [*"abc", "", "\\xffé"]
    assert [each.text for each in lines if each.stream == "stderr"] == ["d"]
    assert code == 3


def test_a_long_line_comes_in_pieces(shell):
    lines, _ = finish(shell("head -c 1000000 /dev/zero | tr '\\0' x"))
    assert "".join(each.text for each in lines) == "x" * 1_000_000
    assert max(len(each.text) for each in lines) == LONGEST_LINE
    assert [each.continues for each in lines] == [True] * (len(lines) - 1) + [False]


def test_an_environment_larger_than_a_socket_holds_arrives(shell):
    lines, _ = finish(shell("echo ${#V0} ${#V9}", **{f"V{n}": "x" * 100_000 for n in range(10)}))
    assert lines[0].text == "100000 100000"


def test_a_closed_pipe_ends_its_writer_quietly(shell):
    assert [each.text for each in finish(shell("yes | head -1"))[0]] == ["y"]


def test_a_daemon_that_holds_the_pipes_ends_with_the_main_process(shell):
    lines, code = finish(shell(DAEMON))
    assert code == 0
    assert not psutil.pid_exists(int(lines[0].text))


def test_leaving_the_block_ends_that_tree_and_no_other(shell):
    async def main():
        async with shell("sleep 300") as other:
            async with shell(f"{DAEMON}sleep 300") as process:
                daemon = int((await anext(process.lines())).text)
            assert not psutil.pid_exists(daemon)
            assert await process.wait() == -signal.SIGTERM
            other.kill()
            assert await other.wait() == -signal.SIGKILL

    uvloop.run(main())


def test_a_second_cancellation_cuts_the_grace_short(shell):
    async def main():
        pids = asyncio.Queue()

        async def work():
            script = "trap 'touch told' TERM; echo $$; while :; do sleep 0.05; done"
            async with shell(script, grace=600) as process:
                pids.put_nowait(int((await anext(process.lines())).text))
                await process.wait()

        task = asyncio.create_task(work())
        child = psutil.Process(await pids.get())
        task.cancel()
        await asyncio.to_thread(eventually, lambda: os.path.exists(f"{child.cwd()}/told"))
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and not child.is_running()

    uvloop.run(main())


def test_a_signal_to_its_own_group_reaches_nothing_else(shell):
    assert finish(shell("kill -9 0"))[1] == -signal.SIGKILL


def test_it_is_in_a_session_apart_from_the_terminals(shell):
    async def main():
        async with shell("echo $$ $PPID; sleep 300") as process:
            return {os.getsid(int(pid)) for pid in (await anext(process.lines())).text.split()}

    assert os.getsid(0) not in uvloop.run(main())


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(Failure, match="absent cannot be run: No such file"):
        finish(started(["absent"], cwd=tmp_path, env={}))


def test_no_descriptor_or_zombie_is_left(shell):
    finish(shell("true"))
    before = psutil.Process().num_fds(), psutil.Process().children()
    finish(shell("(true &); true"))
    assert (psutil.Process().num_fds(), psutil.Process().children()) == before
