"""The error that commands show as one line, without a traceback."""


class UserError(ValueError):
    """A mistake that the user can put right. The message names the cause and the remedy."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
