"""The transforms, by kind. `distributions.transforms` exports them."""
