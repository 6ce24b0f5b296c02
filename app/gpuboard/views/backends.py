"""What kind of backend a figure comes from. One that the table lacks is of none of these kinds."""

from gpuagent.definitions import BACKENDS

ON_HOST = frozenset(name for name, backend in BACKENDS.items() if not backend.runs_kernels)
VENDORS = {name: backend.vendor for name, backend in BACKENDS.items() if backend.vendor}
OF_ONE_VENDOR = frozenset(VENDORS)
PORTABLE = frozenset(BACKENDS) - ON_HOST - OF_ONE_VENDOR
