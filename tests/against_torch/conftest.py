"""These tests compare with PyTorch. The default run leaves them out; name this folder to run them."""
