"""The root of Galvan's errors. A message names the cause and, where there is one, the cure."""


class GalvanError(Exception):
    """A failure that the user can act on, shown without a traceback."""


class ModelError(GalvanError):
    """A model cannot be found, exported or loaded."""


class InvalidInputError(GalvanError):
    """The input is wrong, so sending it again cannot help."""
