"""A collection written out as JSON Lines or Parquet, with all that is needed to restore it."""

from galvan.data.dumps.files import Dump, check_output, open_dump, write_dump
from galvan.data.dumps.rows import Header

__all__ = ["Dump", "Header", "check_output", "open_dump", "write_dump"]
