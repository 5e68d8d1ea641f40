import os

import pytest

from cluster import throwaway_folder
from helpers import DEVICES, ONE_OF_EACH_BACK_END, SEED, server

# The tests' own clusters, and programs, inherit these.
os.environ.setdefault("POCL_DEVICES", "pthread pthread")


def pytest_report_header():
    return f"GPUGIST_SEED={SEED} GPUGIST_DEVICES={','.join(DEVICES)}"


@pytest.fixture(scope="session", autouse=True)
def kernel_cache():
    """So that PoCL compiles the kernels once."""
    with throwaway_folder() as folder:
        os.chmod(folder, 0o777)
        os.environ["GPUGIST_KERNEL_CACHE"] = folder
        yield


@pytest.fixture(scope="session")
def cluster():
    with server(extensions=True) as running:
        yield running


@pytest.fixture
def default_prices(cluster):
    """So that what `auto` decides does not hang on how long earlier tests' queries took."""
    cluster.stop()
    cluster.start()


@pytest.fixture
def db(cluster):
    """A session on the shared cluster, which forces batching on the CPU, in a schema of its own."""
    session = cluster.connect()
    session.rows("CREATE SCHEMA test; SET search_path = test, public")
    session.set({"gpugist.mode": "force", "gpugist.device": "cpu"})
    session.rows("SELECT setseed(%s)", SEED % 1000 / 1000)
    yield session
    session.close()
    cleaner = cluster.connect()
    cleaner.rows("DROP SCHEMA test CASCADE")
    cleaner.close()


@pytest.fixture(params=["cpu", *ONE_OF_EACH_BACK_END])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def folder():
    """One that the server's user can read."""
    with throwaway_folder() as made:
        os.chmod(made, 0o755)
        yield made
