"""The strict YAML parser."""

from pathlib import Path

import pytest
import yaml
from helpers.projects import REPOSITORY_ROOT

from netsize.config.loading import read_yaml
from netsize.config.strict_yaml import parse_yaml
from netsize.exceptions import UserError


def build_alias_chain(length, first_value, template):
    """Return YAML in which each anchor's value is `template`, with every * an alias of the previous anchor."""
    lines = [f"a0: &a0 {first_value}"]
    for level in range(length):
        value = template.replace("*", f"*a{level}")
        lines.append(f"a{level + 1}: &a{level + 1} {value}")
    return "\n".join(lines)


INVALID_DOCUMENTS = {
    "key twice": ("name: a\nseeds: 2\nname: b", ["'name' on line 3", "already on line 1"]),
    "nested key twice": ("datasets:\n- name: a\n  box: {x: 1,\n    'x': 2}", ["'x' on line 4", "line 3"]),
    "key in two spellings": ("thin: {16: {}, '16': {}}", ["'16' on line 1"]),
    "key twice in a merged mapping": ("a: {<<: {b: 1, b: 2}}", ["'b' on line 1"]),
    "date": ("seeds: 2\nname: 2024-13-45", ["'2024-13-45' on line 2", "quotes"]),
    "date as a key": ("2024-02-30: 1", ["line 1", "quotes"]),
    "long number": ("seeds: " + "9" * 5000, ["line 1", "not a valid int"]),
    "long hexadecimal": ("seeds: 0x" + "f" * 5000, ["line 1", "not a valid int"]),
    "tagged": ("boosted_trees: !!bool perhaps", ["'perhaps' on line 1"]),
    "escape": ('name: "\\UFFFFFFFF"', ["not valid YAML"]),
    "brackets": ("widths: " + "[" * 3000 + "]" * 3000, ["nested more than 32"]),
    "nesting by aliases": (build_alias_chain(100, "x", "[*]"), ["nested more than 32"]),
    "aliases": (build_alias_chain(10, "x", f"[{'*, ' * 10}]"), ["aliases expand"]),
    "merges": (build_alias_chain(10, "{x: 1}", f"{{<<: [{'*, ' * 10}]}}"), ["aliases expand"]),
    "aliases of a long text": (build_alias_chain(1, "x" * 10_000, f"[{'*, ' * 200}]"), ["aliases expand"]),
    "alias of itself": ("name: a\nwidths: &w [1, *w]", ["line 2", "alias of itself"]),
    "merge of itself": ("training: &t {<<: *t}", ["line 1", "alias of itself"]),
    "no-break space": ((Path(__file__).parent / "nbsp_after_key.yaml").read_text(), ["line 1 has a no-break space"]),
    "no-break indent": ("name: a\ntraining:\n\xa0\xa0epochs: 3", ["line 3 has a no-break space"]),
    "no-break line": ("name: a\n \xa0\nseeds: 2", ["line 2 has a no-break space"]),
    "invisible ending": ("name: a\nmirror: b\u200b", ["line 2 has a zero width space"]),
    "syntax": ("name: a\nwidths: [1,\n\t2", ["not valid YAML", "line 3"]),
    "huge": ("# a comment\n" * 50_000, ["too long for a study"]),
}


@pytest.mark.parametrize(("text", "expected_phrases"), INVALID_DOCUMENTS.values(), ids=INVALID_DOCUMENTS)
def test_read_yaml_invalid_document_names_cause(tmp_path, text, expected_phrases):
    path = tmp_path / "study.yaml"
    path.write_text(text)
    with pytest.raises(UserError) as error:
        read_yaml(path)
    for phrase in [str(path), *expected_phrases]:
        assert phrase in str(error.value)
    assert len(str(error.value).replace(str(path), "")) < 300


@pytest.mark.parametrize(
    "text",
    [
        "a: &a {x: 1, y: [2]}\nb: &b {<<: *a, x: 3}\nc: {<<: [*b, *a], y: 4}\nd: [*a, *a]",
        "name: '2024-13-45'\ntarget: price\xa0EUR\ndrop: '\xa0x'  # a note\xa0: here",
        f"seeds: {list(range(10_000))}",
        (REPOSITORY_ROOT / "studies" / "table3.yaml").read_text(),
        "",
    ],
    ids=["merges", "quotes", "seeds", "table3", "empty"],
)
def test_parse_yaml_valid_document_matches_safe_load(text):
    assert parse_yaml(text, "--config key") == yaml.safe_load(text)


@pytest.mark.slow
def test_snakemake_duplicate_key_fails(project):
    project.write_study()
    with (project.directory / "study.yaml").open("a") as file:
        file.write("seeds: 2\n")
    assert "the key 'seeds' on line" in project.run_snakemake("--dry-run", expect_success=False)
