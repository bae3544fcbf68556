"""Switches of the libraries that compute."""

from rushlight.backends import cuda, cudnn, mkl, mkldnn, mps
