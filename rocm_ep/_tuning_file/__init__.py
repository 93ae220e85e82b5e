"""What the tuner has found, kept in a file for each target."""

from rocm_ep._tuning_file.records import DEFAULT, Record
from rocm_ep._tuning_file.store import add_records, check_writable, path_for, read_records

__all__ = ["DEFAULT", "Record", "add_records", "check_writable", "path_for", "read_records"]
