"""Rejects unknown query parameters: a misspelt filter would otherwise return an unfiltered result."""

from functools import cache
from urllib.parse import parse_qsl

from litestar.handlers import BaseRouteHandler
from litestar.types import Scope

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.yaml_document import find_closest_match


def reject_unknown_parameters(scope: Scope) -> None:
    valid_names = _get_parameter_names(scope["route_handler"], tuple(scope["path_params"]))
    for name, _ in parse_qsl(scope["query_string"].decode(errors="replace"), keep_blank_values=True):
        if name in valid_names:
            continue
        if not valid_names:
            raise InvalidError(f"unknown query parameter {name[:100]!r}; this route takes none")
        suggestion = find_closest_match(name, valid_names, cutoff=0)
        raise InvalidError(
            f"unknown query parameter {name[:100]!r}; did you mean {suggestion!r}? "
            f"This route takes {', '.join(valid_names)}"
        )


@cache
def _get_parameter_names(handler: BaseRouteHandler, path_parameter_names: tuple[str, ...]) -> list[str]:
    model = handler.create_kwargs_model(dict.fromkeys(path_parameter_names))  # type: ignore[arg-type]
    return sorted(parameter.field_alias for parameter in model.expected_query_params)
