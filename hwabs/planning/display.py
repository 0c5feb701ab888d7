"""What lets a plan or a profile show itself."""


class Displayed:
    """Gives a result its text, page and notebook forms."""

    __slots__ = ()
