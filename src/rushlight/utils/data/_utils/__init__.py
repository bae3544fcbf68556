"""The loader's parts, at the paths that programs import them from."""

from rushlight.utils.data._utils import collate, fetch, worker
