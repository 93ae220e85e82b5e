"""Translates CUDA C++ to HIP.

CMake runs this folder before the package is installed, so it uses only the standard library and
relative imports, and returns its problems where the rest of the package would raise.
"""
