import os

pytest_plugins = ["tests.support.fixtures"]

# The tests start hundreds of processes, each of which would compile every module anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
