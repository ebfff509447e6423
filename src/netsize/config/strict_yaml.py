"""A YAML parser that rejects input which would silently lose a value or take too long to load."""

import re
import reprlib
import unicodedata
from collections.abc import Iterator
from typing import Any

import yaml

from netsize.exceptions import UserError

MAX_YAML_BYTES = 500_000
MAX_EXPANDED_LENGTH = 2 * MAX_YAML_BYTES  # in characters, with aliases expanded
MAX_NESTING_DEPTH = 32
_NESTING_MESSAGE = f"values are nested more than {MAX_NESTING_DEPTH} deep. Remove some of the brackets or aliases."
_MERGE_TAG = "tag:yaml.org,2002:merge"
_UNICODE_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
# Between two words it may be part of a name. Anywhere else it was meant as an ASCII space.
_MISPLACED_SPACE_PATTERN = re.compile(rf"(?:^-?|[:\s])({_UNICODE_SPACE})|({_UNICODE_SPACE})(?:$|#)")


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Parse a study file or one `--config` value. The message of a UserError begins with `source`."""
    try:
        if len(text) > MAX_YAML_BYTES:
            raise UserError(
                f"it has over {MAX_YAML_BYTES:,} bytes, which is too long for a study. Is it the right file?"
            )
        loader = _StrictLoader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_expanded_length(root)
        _check_scalars_and_keys(loader, root)
        return loader.construct_document(root)
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    except RecursionError:
        raise UserError(f"{source}: {_NESTING_MESSAGE}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two for an escape such as \UFFFFFFFF
        details = re.sub(r'in "<\w+ string>", ', "at ", str(error))
        raise UserError(f"{source} is not valid YAML. Fix this error: {details}") from None


class _StrictLoader(yaml.SafeLoader):
    def scan_plain(self) -> Any:
        """Scan unquoted text. To YAML a no-break space is a letter, so it fails on a later line or not at all."""
        token: Any = super().scan_plain()
        start = token.start_mark
        text = start.buffer[start.pointer : token.end_mark.pointer]
        match = _MISPLACED_SPACE_PATTERN.search(text)
        if match:
            line_number = start.line + 1 + text.count("\n", 0, match.end())
            name = unicodedata.name(match[1] or match[2]).lower()
            raise UserError(f"line {line_number} has a {name}, which is not whitespace in YAML. Use an ASCII space.")
        return token


def _check_expanded_length(root: yaml.Node) -> None:
    length = 0
    for node in _walk_nodes(root):
        length += 1 + len(node.value) if isinstance(node, yaml.ScalarNode) else 1
        if length > MAX_EXPANDED_LENGTH:
            raise UserError(f"its aliases expand to over {MAX_EXPANDED_LENGTH:,} characters. Use fewer of them.")


def _check_scalars_and_keys(loader: _StrictLoader, root: yaml.Node) -> None:
    for node in dict.fromkeys(_walk_nodes(root)):
        if isinstance(node, yaml.ScalarNode):
            _construct_scalar_text(loader, node)
        elif isinstance(node, yaml.MappingNode):
            _check_unique_keys(loader, [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])


def _walk_nodes(node: yaml.Node, ancestors: tuple[yaml.Node, ...] = ()) -> Iterator[yaml.Node]:
    """Yield `node` and its descendants, each as often as aliases repeat it."""
    if node in ancestors:
        raise UserError(f"the value on line {_get_line_number(node)} holds an alias of itself. Remove that alias.")
    if len(ancestors) > MAX_NESTING_DEPTH:
        raise UserError(f"on line {_get_line_number(node)}, {_NESTING_MESSAGE}")
    yield node
    if isinstance(node, yaml.CollectionNode):
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if is_mapping else node.value
        for child in children:
            yield from _walk_nodes(child, (*ancestors, node))


def _check_unique_keys(loader: _StrictLoader, key_nodes: list[yaml.ScalarNode]) -> None:
    line_numbers: dict[str, int] = {}
    for node in key_nodes:
        key = _construct_scalar_text(loader, node)
        line_number = _get_line_number(node)
        if key in line_numbers:
            raise UserError(
                f"the key {key!r} on line {line_number} is already on line {line_numbers[key]}. Keep only one."
            )
        line_numbers[key] = line_number


def _construct_scalar_text(loader: _StrictLoader, node: yaml.ScalarNode) -> str:
    """Return the value of `node` as a string, or raise UserError if it is invalid for its YAML type."""
    try:
        return str(node.value if node.tag == _MERGE_TAG else loader.construct_object(node, deep=True))
    except Exception:  # each YAML type raises its own exception
        type_name = node.tag.rpartition(":")[2]
        raise UserError(
            f"{reprlib.repr(node.value)} on line {_get_line_number(node)} is not a valid {type_name}. "
            "Correct it, or put it in quotes if it is text."
        ) from None


def _get_line_number(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
