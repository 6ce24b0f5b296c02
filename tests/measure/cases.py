from gpuagent.runner.workload_info import describe_workload
from gpuagent.timing.jobs import BurstJob
from gpuagent.timing.prepared_case import PreparedCase
from gpuagent.workloads import Case


def burst(context, name, precision, size):
    result = BurstJob(describe_workload(name).key(precision, size, context.backend.name), name).run(context)
    context.backend.end_case()
    return result


def check_once(context, workload, precision, size, seed=1):
    prepared = PreparedCase(context, workload, Case(precision, size, context.backend.name), 0, seed)
    prepared.poison()
    prepared.call_once()
    check = prepared.check()
    context.backend.end_case()
    return check


def pinned_to(workload, tuning):
    """The workload with one candidate."""

    class Pinned(type(workload)):
        def candidates(self, backend, case):
            return [tuning._asdict()]

    return Pinned()
