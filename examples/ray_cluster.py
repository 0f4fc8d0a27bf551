"""Connects the Ray examples to a cluster, without contacting cloud metadata services."""

import contextlib
import os
import socket
import sys


@contextlib.contextmanager
def block_outbound_http():
    """Route the HTTP requests of this process and its children to a port that refuses them.

    Ray queries cloud metadata addresses even with usage reporting disabled, and has no option to
    turn that off.
    """
    with socket.socket() as refusing_socket:
        refusing_socket.bind(("127.0.0.1", 0))  # reserved, but not listening
        proxy = f"http://127.0.0.1:{refusing_socket.getsockname()[1]}"
        variables = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
        for name, value in variables.items():
            os.environ[name] = os.environ[name.upper()] = value
        yield


@contextlib.contextmanager
def connect_to_ray():
    """Yield the `ray` module, connected to RAY_ADDRESS or to a new cluster on loopback."""
    # Ray reads these variables when it is imported.
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if os.environ.setdefault("RAY_ADDRESS", "local") == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # selects loopback on every system
    # Ray prints its progress to stdout.
    with block_outbound_http(), contextlib.redirect_stdout(sys.stderr):
        import ray

        with ray.init(include_dashboard=False, log_to_driver=False):
            ray.data.DataContext.get_current().execution_options.preserve_order = True
            yield ray
