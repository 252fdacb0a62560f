"""A Ray cluster of two nodes with one CPU each, on loopback."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def running(folder):
    """Gives its address. Ray must not have been imported yet, since it reads these settings once."""
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray looks for an address that other machines could reach
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with patch.dict(os.environ, settings), subprocess.Popen([sys.executable, "-P", __file__, folder], **pipes) as nodes:
        address = nodes.stdout.readline().strip()
        assert address, "the cluster did not start"
        yield address


def serve(folder):
    """Until its input ends. Ray then stops the processes that it started here."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class LoopbackNode(Node):
        def start_api_server(self, **settings):
            """That process asks the clouds' metadata services where it runs, even with usage reporting off."""

    def params(**settings):
        return RayParams(
            node_ip_address="127.0.0.1",
            num_cpus=1,
            num_gpus=0,
            object_store_memory=150 * 2**20,
            min_worker_port=0,
            max_worker_port=0,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            temp_dir=folder,
            **settings,
        )

    lean = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
    head = LoopbackNode(params(_system_config=lean), head=True)
    LoopbackNode(params(gcs_address=head.gcs_address))
    print(head.gcs_address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    serve(sys.argv[1])
