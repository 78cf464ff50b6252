"""Stops a training run as a kill would, at a known step."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

from galvan_training.loop.checkpoints import Checkpoints


@contextmanager
def stopping_after_a_checkpoint():
    commit = Checkpoints.commit

    def commit_and_stop(checkpoints):
        commit(checkpoints)
        raise InterruptedError

    with patch.object(Checkpoints, "commit", commit_and_stop), pytest.raises(InterruptedError):
        yield
