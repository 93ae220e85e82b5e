"""A module per kind of model. Each has `make_sample(folder, text, shape) -> Sample`."""
