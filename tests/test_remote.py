"""What SFTP and S3 must both do."""

import asyncio
import io
import random

import pytest

from headrace.config.errors import Halt
from headrace.config.remotes import address_of, model_for
from headrace.connections.remote import Replaced, open_remote


def use(place, action, **keys):
    server = model_for(place.connection).model_validate(place.connection | keys)

    async def main():
        async with open_remote(server) as remote:
            return await action(remote, lambda name: address_of(name, server).key)

    return asyncio.run(main())


@pytest.mark.parametrize("size", [0, 5, 17 << 20])
def test_a_file_goes_up_and_comes_down_whole(remote, tmp_path, size):
    (tmp_path / "a").write_bytes(content := random.Random(1).randbytes(size))

    async def action(server, key):
        await server.upload(tmp_path / "a", key("in/a b.bin"), overwrite=False)
        with pytest.raises(FileExistsError):
            await server.upload(tmp_path / "a", key("in/a b.bin"), overwrite=False)
        await server.upload(tmp_path / "a", key("in/a b.bin"), overwrite=True)
        (entry,) = [each async for page in server.list(key("in"), False) for each in page]
        await server.download(entry, copy := io.BytesIO())
        await server.move(entry, key("done/a.bin"))
        return copy.getvalue()

    assert use(remote, action) == content
    assert remote.names() == ["done/a.bin"]


def test_a_newer_version_is_neither_read_nor_cleared(remote):
    remote.put("a", "old")

    async def action(server, key):
        entry = await server.stat(key("a"))
        remote.put("a", "newer")
        for step in (
            server.download(entry, io.BytesIO()),
            server.delete(entry),
            server.move(entry, key("b")),
        ):
            with pytest.raises(Replaced):
                await step

    use(remote, action)
    assert remote.names() == ["a"]


def test_an_unknown_host_key_is_refused_by_its_fingerprint(sftp):
    with pytest.raises(Halt, match="SHA256:") as refusal:
        use(sftp, lambda server, key: server.stat(key("a")), hostKey="SHA256:another")
    (fingerprint,) = (word for word in str(refusal.value).split() if word.startswith("SHA256:"))
    assert use(sftp, lambda s, key: s.stat(key("a")), hostKey=fingerprint.rstrip(";")) is None
