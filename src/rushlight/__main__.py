"""`python -m rushlight script.py [args]` runs a PyTorch program on rushlight."""

import sys

from rushlight.compat.runner import main

if __name__ == "__main__":
    main(sys.argv[1:])
