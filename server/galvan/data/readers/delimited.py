"""The former home of `read_tsv`."""

from galvan.data.readers.formats.delimited import read_tsv

__all__ = ["read_tsv"]
