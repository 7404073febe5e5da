import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from deltalake import CommitProperties, write_deltalake

from assets.storage.delta import DeltaStore, TableState

EMPTY_LISTING = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
PROGRAM = """
from assets.storage.delta import DeltaStore
print(DeltaStore("s3://shop/lake").has_table("requests"))
"""


@pytest.mark.parametrize("name", ["plain", "a#b", "a?b", "é 100%41"])
def test_state_is_that_of_the_newest_commit_that_has_one(tmp_path, name):
    for content_hash in ("old", "new", None):
        state = content_hash and TableState(content_hash=content_hash).to_commit_metadata()
        properties = CommitProperties({"userMetadata": state} if state else None)
        uri = tmp_path / "written" / "requests"
        write_deltalake(uri, pa.table({"x": [1]}), mode="append", commit_properties=properties)
    root = (tmp_path / "written").rename(tmp_path / name)
    assert DeltaStore(str(root)).get_state("requests") == TableState(content_hash="new", version=2)


def test_plain_http_s3_endpoint_needs_only_the_documented_variables():
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200 if "list-type" in self.path else 404)
            self.send_header("Content-Length", str(len(EMPTY_LISTING)))
            self.end_headers()
            self.wfile.write(EMPTY_LISTING)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            # With these two, the client contacts nothing but the endpoint.
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)
        server.shutdown()
    assert output == b"False\n"
    assert paths and all(path.startswith("/shop") for path in paths)
