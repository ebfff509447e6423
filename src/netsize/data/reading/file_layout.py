"""The options that locate a table in its file and split it into cells."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from netsize.utils.config_fields import ConfigSection, Count, UniqueList
from netsize.utils.validation import translate_validation_errors

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "spaces": " "}
SEPARATOR_NAMES = {separator: name for name, separator in SEPARATORS.items()}
# The quote character and the escape character.
QUOTES = {"double": ('"', None), "backslash": ('"', "\\"), "single": ("'", None), "none": (None, None)}
DECIMAL_MARKS = {"point": ".", "comma": ",", None: ""}
HEADER_HINT = "Give the header's line with --header-line N, or 0 if there is none (`layout:` in a study)."


def _normalize_separator(value: Any) -> Any:
    aliases = SEPARATOR_NAMES | {"\\t": "tab", "space": "spaces"}
    return aliases.get(str(value), value)


SeparatorName = Annotated[Literal["comma", "semicolon", "tab", "bar", "spaces"], BeforeValidator(_normalize_separator)]


class FileLayout(ConfigSection):
    """A dataset's `layout`. An option that is None is detected from the file."""

    sheet: str | None = None
    separator: SeparatorName | None = None
    quote: Literal["double", "backslash", "single", "none"] | None = None
    decimal: Literal["point", "comma"] | None = None
    header_line: UniqueList[Annotated[int, Field(ge=0)]] | None = None  # 0 for none; names on several lines are joined
    skip_line: UniqueList[Count] | None = None
    last_line: Count | None = None

    def __str__(self) -> str:
        """Return the options as a YAML mapping that can be pasted into a study."""
        options = self.model_dump(exclude_none=True)
        pairs = (f"{key}: {value!r}" if key == "sheet" else f"{key}: {value}" for key, value in options.items())
        return "{" + ", ".join(pairs) + "}"


def parse_layout(options: dict[str, Any] | None) -> FileLayout:
    """Return `options` as a `FileLayout`. Raises `UserError` for an invalid key or value."""
    with translate_validation_errors("layout"):
        return FileLayout.model_validate(options or {})
