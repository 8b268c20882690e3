"""The exceptions that sparsefit raises on purpose."""


class InputError(ValueError):
    """The data or the options cannot be used. The message names the place and the remedy.

    `about_data` marks a fault in the numbers that was found where their file's name is not known.
    """

    as_written: str | None = None  # the message with its flags, once `wording` has put keywords for them

    def __init__(self, message: str, *, about_data: bool = False) -> None:
        super().__init__(message)
        self.about_data = about_data


class Interrupted(KeyboardInterrupt):
    """Raise this from a signal handler to end a fit and keep its last iterate.

    A plain KeyboardInterrupt passes through the library, so Ctrl-C still stops a Python loop of fits.
    """
