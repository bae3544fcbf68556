"""Switches of the libraries that compute."""

from rushlight.backends import cpu, cuda, cudnn, mkl, mkldnn, mps
