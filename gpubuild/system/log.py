"""Messages about the environment, such as a long wait or an unusable cache.

They are records of the `gpubuild` logger, not build events: they may follow `idle`, and a no-op
build does not repeat them. `logging` is imported on first use, because that takes 8 ms.
"""

from functools import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from logging import Logger

SLOW_WAIT = 2.0  # seconds after which a wait is reported with `log_wait`


@cache
def get_logger() -> Logger:
    """Return the `gpubuild` logger, which writes to standard error."""
    import logging

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            severity = "warning: " if record.levelno >= logging.WARNING else ""
            return f"gpubuild: {severity}{record.getMessage()}"

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logger = logging.getLogger("gpubuild")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False  # a library may have configured the root logger
    return logger


def log_warning(message: str) -> None:
    get_logger().warning(message)


def log_wait(subject: str) -> None:
    get_logger().info("waiting for %s", subject)
