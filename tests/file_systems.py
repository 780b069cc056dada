"""A folder of its own on the test SFTP server or in its S3 bucket, as a sender would use it."""

import shutil

from obstore.store import S3Store

from harness import unique


class SftpFolder:
    def __init__(self, server):
        self.server, self.root = server, server.folder / "data" / unique("test")
        self.url = f"sftp://partner@127.0.0.1:{server.port}{self.root}"
        self.connection = {
            "url": self.url,
            "password": server.password,
            "hostKey": (server.folder / "host.pub").read_text().strip(),
        }

    def __enter__(self):
        self.root.mkdir()
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.root)

    def put(self, name, content):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        staging = path.with_name(f".{path.name}.new")
        staging.write_bytes(content if isinstance(content, bytes) else content.encode())
        staging.replace(path)

    def get(self, name):
        return (self.root / name).read_bytes()

    def names(self):
        return sorted(str(p.relative_to(self.root)) for p in self.root.rglob("*") if p.is_file())


class Bucket:
    def __init__(self, server):
        self.server, prefix = server, unique("test")
        self.url = f"s3://tests/{prefix}"
        self.connection = {
            "url": self.url,
            "endpoint": f"http://127.0.0.1:{server.port}",
            "accessKeyId": "admin",
            "secretAccessKey": server.password,
        }
        self.store = S3Store(
            "tests",
            prefix=prefix,
            endpoint=self.connection["endpoint"],
            access_key_id="admin",
            secret_access_key=server.password,
            client_options={"allow_http": True},
        )

    def __enter__(self):
        self.put("first", b"")  # which makes the bucket
        self.store.delete("first")
        return self

    def __exit__(self, *_):
        if self.server.pid:
            self.store.delete(self.names())

    def put(self, name, content):
        self.store.put(name, content if isinstance(content, bytes) else content.encode())

    def get(self, name):
        return bytes(self.store.get(name).bytes())

    def names(self):
        return sorted(each["path"] for each in self.store.list().collect())
