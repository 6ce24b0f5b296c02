import gc
import os

pytest_plugins = ["tests.support.fixtures", "tests.support.browser"]

# The tests start hundreds of processes, each of which would compile every module anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_finish():
    # The collector would otherwise spend a twelfth of the time on walking the imported modules.
    gc.freeze()
    gc.set_threshold(50_000)
