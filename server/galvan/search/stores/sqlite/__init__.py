"""Collections as SQLite files in a data folder, with FAISS indexes in memory.

Only this package knows SQL, FAISS, row numbers, masks, snapshots and process locks.
"""

from sqlite3 import sqlite_version

from galvan.search.stores.sqlite.vectors import gpu_count

__all__ = ["gpu_count", "sqlite_version"]
