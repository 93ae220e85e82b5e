"""What the tuner has found, kept in a file for each target."""

from rocm_ep._compiler.tuning_file.records import CONVOLUTION, DEFAULT, LIBRARY, SIZE_LIMIT, Record
from rocm_ep._compiler.tuning_file.store import add_records, check_writable, path_for, read_records

__all__ = [
    "CONVOLUTION",
    "DEFAULT",
    "LIBRARY",
    "SIZE_LIMIT",
    "Record",
    "add_records",
    "check_writable",
    "path_for",
    "read_records",
]
