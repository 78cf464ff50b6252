"""Remembers which ids have been read."""

import hashlib
import os
import tempfile
from typing import Self

import numpy as np

from galvan_core.support.errors import StorageError

_DIGEST_BYTES = 16
_BUCKET_DIGESTS = 128
_BUCKET_BYTES = _BUCKET_DIGESTS * _DIGEST_BYTES


class SeenIds:
    """A set of strings that is kept in a temporary file, so that memory stays flat.

    The file is a hash table of 128-bit digests. The chance that any two of a billion ids are taken
    for each other is below 1e-18.
    """

    def __init__(self) -> None:
        # Without a salt, an upload could be made to fill one bucket, and so the disk.
        self._salt = os.urandom(hashlib.blake2b.SALT_SIZE)
        self._counts = bytearray(1)  # This is the number of digests in each bucket.
        try:
            # The file has no name, so it goes away even if the process is killed.
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _storage_error(error) from error

    def add(self, id: str) -> bool:
        """Add the id, and return whether it is new."""
        digest = self._digest(id)
        try:
            bucket = self._bucket_of(digest)
            if digest in self._read(bucket):
                return False
            while self._counts[bucket] == _BUCKET_DIGESTS:
                self._double()
                bucket = self._bucket_of(digest)
            offset = bucket * _BUCKET_BYTES + self._counts[bucket] * _DIGEST_BYTES
            self._write(digest, offset)
        except OSError as error:
            raise _storage_error(error) from error
        self._counts[bucket] += 1
        return True

    def __contains__(self, id: str) -> bool:
        digest = self._digest(id)
        try:
            return digest in self._read(self._bucket_of(digest))
        except OSError as error:
            raise _storage_error(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _digest(self, id: str) -> bytes:
        encoded = id.encode(errors="surrogatepass")
        return hashlib.blake2b(encoded, digest_size=_DIGEST_BYTES, salt=self._salt).digest()

    def _bucket_of(self, digest: bytes) -> int:
        return int.from_bytes(digest[:8], "little") % len(self._counts)

    def _read(self, bucket: int) -> bytes:
        size = self._counts[bucket] * _DIGEST_BYTES
        digests = os.pread(self._file.fileno(), size, bucket * _BUCKET_BYTES)
        if len(digests) < size:
            raise OSError("a read was incomplete")
        return digests

    def _write(self, digests: bytes, offset: int) -> None:
        # At a limit on disk space or file size, a write can stop early without an error.
        if os.pwrite(self._file.fileno(), digests, offset) < len(digests):
            raise OSError("a write was incomplete")

    def _double(self) -> None:
        """Double the number of buckets, and move to each new one the digests that belong there."""
        old_count = len(self._counts)
        self._counts.extend(bytes(old_count))
        for bucket in range(old_count):
            digests = np.frombuffer(self._read(bucket), "<u8").reshape(-1, 2)
            homes = digests[:, 0] % len(self._counts)
            for home in (bucket, bucket + old_count):
                kept = digests[homes == home]
                self._write(kept.tobytes(), home * _BUCKET_BYTES)
                self._counts[home] = len(kept)


def _storage_error(error: OSError) -> StorageError:
    return StorageError(
        f"Cannot write the file of seen ids in the temporary folder ({error}). "
        "Free some space, or set TMPDIR."
    )
