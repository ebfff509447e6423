"""Collect the constants of an export, and render its source and header."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined

from netsize.export.c import syntax
from netsize.export.c.fixed_point import ONE_THIRD
from netsize.export.c.float_tables import (
    build_float_tables,
    build_missing_code_table,
    find_imprecise_columns,
    needs_double,
)
from netsize.export.c.integer_exp import COEFFICIENT_BITS, EXPONENT_BITS, MAX_EXPONENT
from netsize.export.c.integer_net import MAX_CONVERTED_VALUE, MAX_OUTPUT_DEVIATION, PROBABILITY_SCALE, IntegerNet
from netsize.export.c.layout import InputLayout
from netsize.export.c.range_tables import BOX_BITS, CheckResult, build_float_boxes, build_float_column_checks
from netsize.export.c.self_check import AT_BOUNDARY, build_float_self_check, build_integer_self_check
from netsize.export.c.stages import BIN_EDGE_BITS, SINE_PERIOD, TABLE_STEP_BITS
from netsize.export.c.tables import Tables, build_record_table, downcast, sort_by_alignment
from netsize.export.export_model import ExportModel
from netsize.export.float_net import find_imprecise_targets
from netsize.nn.activations import ACTIVATIONS, LEAKY_RELU_SLOPE, TANH_LIMIT, TANH_P, TANH_Q
from netsize.preprocessing.encoding import MAX_ONE_HOT_CATEGORIES
from netsize.preprocessing.steps import MAX_MAGNITUDE, SMOOTH_CLIP_LIMIT, TABLE_STEP

FILE_MARKER = "Written by netsize"
TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
MAX_BLOCK_ROWS = 64  # that net_predict_batch computes together
MAX_BLOCK_BYTES = 64_000  # half of the smallest usual stack of a thread, which is musl's
KIND_DESCRIPTIONS = {
    "number": "a number",
    "category": "a label",
    "date": "days since 1970-01-01 00:00 UTC",
    "clock": "a fraction of the day, from 0 to 1",
}
TEMPLATE_FILTERS = {
    "c_type": syntax.get_c_type,
    "comment": syntax.quote_for_comment,
    "float_literal": lambda value: syntax.format_literal(np.float32(value)),
    "string_literal": syntax.format_string,
}
TEMPLATE_GLOBALS = {
    "AT_BOUNDARY": AT_BOUNDARY,
    "BIN_EDGE_BITS": BIN_EDGE_BITS,
    "BOX_BITS": BOX_BITS,
    "COEFFICIENT_BITS": COEFFICIENT_BITS,
    "CheckResult": CheckResult,
    "EXPONENT_BITS": EXPONENT_BITS,
    "FILE_MARKER": FILE_MARKER,
    "LEAKY_RELU_SLOPE": LEAKY_RELU_SLOPE,
    "MAX_CONVERTED_VALUE": MAX_CONVERTED_VALUE,
    "MAX_EXPONENT": MAX_EXPONENT,
    "MAX_MAGNITUDE": MAX_MAGNITUDE,
    "MAX_ONE_HOT_CATEGORIES": MAX_ONE_HOT_CATEGORIES,
    "MAX_OUTPUT_DEVIATION": MAX_OUTPUT_DEVIATION,
    "ONE_THIRD": ONE_THIRD,
    "PROBABILITY_SCALE": PROBABILITY_SCALE,
    "SINE_PERIOD": SINE_PERIOD,
    "SMOOTH_CLIP_LIMIT": SMOOTH_CLIP_LIMIT,
    "TABLE_STEP": TABLE_STEP,
    "TABLE_STEP_BITS": TABLE_STEP_BITS,
    "TANH_LIMIT": TANH_LIMIT,
    "TANH_P": TANH_P,
    "TANH_Q": TANH_Q,
    "format_declaration": syntax.format_declaration,
}


class HeaderEntry(NamedTuple):
    """A column or an output, as the header lists it."""

    identifier: str
    name: str
    float_step: float | None  # only if float32 is too imprecise for it
    description: str = ""
    categories: tuple[tuple[str, str], ...] = ()  # (identifier, name)
    code_function: str = ""  # the unprefixed name of the lookup by code, if every category is an integer


class Source:
    def __init__(self, model: ExportModel, integer_net: IntegerNet | None = None) -> None:
        """Build the tables of `integer_net` if it is given, and otherwise those of float arithmetic."""
        self.model = model
        self.integer_net = integer_net
        self.layout = integer_net.layout if integer_net else InputLayout(model)
        self.imprecise_columns = find_imprecise_columns(model, self.layout)
        self.imprecise_targets = find_imprecise_targets(model)
        self.has_double = needs_double(model, self.layout)
        if integer_net:
            self.tables = integer_net.tables
            self.range_tables = integer_net.range_tables
            self.self_check_tables = build_integer_self_check(integer_net)
        else:
            self.tables = build_float_tables(model, self.layout)
            self.range_tables = build_float_column_checks(model, self.layout, np.float32)
            self.range_tables |= build_float_boxes(model, self.layout)
            self.self_check_tables = build_float_self_check(model, self.layout, self.tables)

    def render(self, prefix: str, header_name: str) -> tuple[str, str]:
        """Return the texts of the source and the header. Every name at file scope starts with `prefix`."""
        loader = FunctionLoader(lambda name: _load_template(name, prefix))
        environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters.update(TEMPLATE_FILTERS)
        environment.globals.update(TEMPLATE_GLOBALS)
        context = self._build_context(prefix.upper(), header_name)
        source = environment.get_template("integer.c.jinja" if self.integer_net else "float.c.jinja").render(context)
        header = environment.get_template("header.h.jinja").render(context)
        return source.rstrip() + "\n", header.rstrip() + "\n"

    def _build_context(self, macro_prefix: str, header_name: str) -> dict[str, Any]:
        architecture = self.model.architecture
        used_names: set[str] = set()
        lane_bytes = self._count_lane_bytes()
        block_rows = MAX_BLOCK_ROWS
        while block_rows > 1 and block_rows * lane_bytes > MAX_BLOCK_BYTES:
            block_rows //= 2
        return vars(self) | {
            "tables": sort_by_alignment(self.tables),
            "architecture": architecture,
            "activation": ACTIVATIONS[architecture.activation],
            "link": architecture.link.value,
            "header_name": header_name,
            "lane": "",
            "block_rows": block_rows,
            "block_bytes": block_rows * lane_bytes,
            "columns": self._list_columns(macro_prefix, used_names),
            "outputs": self._list_outputs(macro_prefix, used_names),
            "missing_code_tables": {
                "float": build_missing_code_table(self.layout, np.float32),
                "double": build_missing_code_table(self.layout, np.float64),
            },
            "double_range_tables": build_float_column_checks(self.model, self.layout, np.float64),
            "conversion_tables": _build_conversion_tables(self.integer_net) if self.integer_net else {},
        }

    def _count_lane_bytes(self) -> int:
        """Return the stack that each row of a block takes in net_predict_batch: its columns and two layers."""
        architecture = self.model.architecture
        float_count = len(self.model.preprocessor.columns)
        float_count += max(architecture.input_count, self.layout.unit_count)
        float_count += max(self.layout.unit_count, architecture.output_count)
        return float_count * np.dtype(np.float32).itemsize

    def _list_columns(self, macro_prefix: str, used_names: set[str]) -> list[HeaderEntry]:
        columns = self.model.preprocessor.columns
        column_prefix = f"{macro_prefix}_COLUMN"
        identifiers = syntax.create_identifiers([column.name for column in columns], used_names, column_prefix)
        entries = []
        for index, (column, identifier) in enumerate(zip(columns, identifiers, strict=True)):
            category_prefix = identifier.replace(column_prefix, f"{macro_prefix}_LABEL", 1)
            category_identifiers = syntax.create_identifiers(column.categories, used_names, category_prefix)
            categories = tuple(zip(category_identifiers, column.categories, strict=True))
            description = KIND_DESCRIPTIONS[column.kind]
            if index not in self.layout.read_columns:
                description = "IGNORED by the model"
            elif index not in self.layout.feature_columns:
                description = f"IGNORED by the model, but the range check reads {description}"
            float_step = self.imprecise_columns.get(index)
            code_function = (
                category_prefix.removeprefix(f"{macro_prefix}_").lower()
                if _are_integer_codes(column.categories)
                else ""
            )
            entries.append(HeaderEntry(identifier, column.name, float_step, description, categories, code_function))
        return entries

    def _list_outputs(self, macro_prefix: str, used_names: set[str]) -> list[HeaderEntry]:
        names = self.model.task.classes or self.model.task.target_names
        identifiers = syntax.create_identifiers(names, used_names, f"{macro_prefix}_OUTPUT")
        return [
            HeaderEntry(identifier, name, self.imprecise_targets.get(index))
            for index, (identifier, name) in enumerate(zip(identifiers, names, strict=True))
        ]


def _are_integer_codes(categories: list[str]) -> bool:
    """Return whether `categories` are distinct integers that fit in a C long."""
    codes = {int(category) for category in categories if re.fullmatch(r"[-+]?[0-9]{1,9}", category)}
    return 0 < len(codes) == len(categories)


def _build_conversion_tables(net: IntegerNet) -> Tables:
    """Return the constants of the float wrappers around net_predict_integer."""
    tables: Tables = {}
    for name, quantizers in ("column_quantizers", net.column_quantizers), ("output_quantizers", net.output_quantizers):
        records = [{"origin": quantizer.origin, "scale": float(quantizer.scale)} for quantizer in quantizers]
        tables |= build_record_table(name, records)
    origins = [quantizer.origin for quantizer in net.output_quantizers]
    if net.model.prediction_bounds is not None and any(origins):  # otherwise rounding could take a prediction past 0
        tables["prediction_bounds"] = downcast(net.model.prediction_bounds - origins)
    return tables


def _load_template(name: str, prefix: str) -> str:
    """Return the template with `prefix` substituted for net and NET at the start of each name."""
    template = (TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8")
    return re.sub(r"\b(net|NET)(?=_)", lambda match: prefix if match[0] == "net" else prefix.upper(), template)
