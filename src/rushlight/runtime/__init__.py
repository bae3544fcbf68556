"""Devices, dtypes, layouts, memory and threads: what a kernel needs in order to run."""
