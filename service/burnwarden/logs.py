"""Write logs to standard error: one JSON object per line, or aligned text on a terminal."""

import logging
import sys

import structlog
from structlog.typing import Processor

# Below WARNING these log URLs, headers or bound parameters, which can contain secrets.
_SENSITIVE_LOGGERS = (
    "httpx",
    "httpcore",
    "urllib3",
    "aiohttp",
    "kubernetes",
    "sqlalchemy",
    "aiosqlite",
    "asyncpg",
)
_VERBOSE_LOGGERS = ("alembic", "apscheduler", "asyncio", "markdown_it", "uvicorn")


def configure_logs(level: str) -> None:
    """Configure both structlog and the standard `logging` module. Tracebacks omit local variables."""
    shared_processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(
            timestamp_key="time", repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*shared_processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=renderer, foreign_pre_chain=[structlog.stdlib.add_logger_name, *shared_processors]
        )
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for name in (*_SENSITIVE_LOGGERS, *_VERBOSE_LOGGERS):
        logging.getLogger(name).setLevel(logging.WARNING)
