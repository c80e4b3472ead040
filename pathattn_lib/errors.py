"""The errors that the library raises on purpose. Each names the cause and the way out."""


class PathattnError(Exception):
    """Base of every error below; the command line prints these without a traceback."""


class InputError(PathattnError, ValueError):
    """A file or an argument cannot be used as it is."""


class TapError(PathattnError, RuntimeError):
    """The attention of this model cannot be read correctly."""
