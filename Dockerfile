# The extra cuda11 needs PYTHON=3.13.
ARG PYTHON=3.15
FROM python:${PYTHON}-slim AS base
RUN useradd --create-home --uid 10001 gpuboard
COPY . /src

FROM base AS agent
ARG CUDA_EXTRA=cuda12
# The NVIDIA Container Toolkit mounts the driver's OpenCL library, but not the file that names it.
RUN pip install --no-cache-dir "/src[${CUDA_EXTRA}]" \
    && mkdir -p /etc/OpenCL/vendors \
    && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility OCL_ICD_VENDORS=/etc/OpenCL/vendors
USER gpuboard
WORKDIR /home/gpuboard
CMD ["gpuagent", "submit", "--require-gpu"]

FROM base AS server
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[postgres]"
USER gpuboard
WORKDIR /home/gpuboard
ENV GPUBOARD_HOST=0.0.0.0
EXPOSE 8000
CMD ["gpuboard", "serve"]
