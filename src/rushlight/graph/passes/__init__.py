"""Each pass takes the steps of a recording, and returns steps that leave the same values where Python can see them."""
