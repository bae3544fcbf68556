"""The kernels of NVIDIA GPUs, with the CPU's planners' interfaces. No float is added atomically."""
