"""Switches of the libraries that compute."""

from rushlight.backends import cpu, cuda, cudnn, mha, mkl, mkldnn, mps
