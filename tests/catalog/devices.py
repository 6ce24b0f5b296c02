from gpuagent.report import Device

GIB = 2**30


def gpu(name, sm_count=None, **facts):
    return Device(id="a-device", kind="gpu", name=name, sm_count=sm_count, **facts)
