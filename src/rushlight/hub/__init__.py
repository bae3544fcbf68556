"""Downloaded weights and model repositories, cached in the folder that PyTorch uses."""

# Libraries import these two from PyTorch's module.
from urllib.parse import urlparse

from tqdm import tqdm

from rushlight.hub.downloads import HASH_REGEX, download_url_to_file, get_dir, load_state_dict_from_url, set_dir
from rushlight.hub.repositories import help, list, load

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]
