"""The settings of the shared cache."""

import re


class RemoteSettings:
    def __init__(self, url: str, is_read_only: bool, timeout: float) -> None:
        self.url, self.is_read_only, self.timeout = url, is_read_only, timeout
        # The user, the password and the query may each be a secret.
        self.redacted_url = re.sub(r"(?s)[?#].*", "", re.sub(r"(?s)^(\w+://)?.*@", r"\1", url))

    def describe_error(self, error: BaseException) -> str:
        """Omit the message if the URL has a secret: a library may quote it in any encoding."""
        if self.redacted_url == self.url:
            return str(error).partition("\n")[0] or type(error).__name__
        return f"{type(error).__name__} {getattr(error, 'status', '')}".strip()
