"""A module per way to make a model's file from a download. Each has `convert(content, folder) -> bytes`.

The folder holds the files that the model's description lists earlier.
"""
