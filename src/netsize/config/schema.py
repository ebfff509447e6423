"""The schema of a study file."""

import json
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from netsize.config.figures import FigureConfig
from netsize.config.sweep import (
    Sweep,
    SweptValues,
    Variant,
    apply_dataset_variant,
    is_training_key,
    list_sweep_variants,
)
from netsize.config.widths import Depth, DepthRule, Rounding, Width, list_layer_rules
from netsize.data.config import DatasetConfig, Size, SplitConfig
from netsize.nn.training_config import ProtocolName, TrainingConfig, get_protocol_defaults
from netsize.utils.config_fields import (
    ConfigSection,
    Count,
    DistinctKeys,
    Name,
    OpenProportion,
    Positive,
    Proportion,
    Seed,
    UniqueList,
)

Axis = Literal["dataset", "recipe", "size", "width", "depth", "seed"]
EngineChoice = Literal["auto", "cpu", "gpu", "torch"]
Claim = Literal["error_falls", "extra_unit_helps", "extra_unit_matters_most", "near_best"]
MAX_SEED_COUNT = 10_000
DEFAULT_RECIPE = "default"
LOSS_KEYS = ("loss", "quantile")  # of a dataset, whose defaults `training` may give


def _parse_seeds(raw_seeds: Any) -> Any:
    """Return a list of seeds, given such a list or a count."""
    if isinstance(raw_seeds, list):
        if len(raw_seeds) > MAX_SEED_COUNT:
            raise ValueError(f"this lists {len(raw_seeds):,} seeds, and the limit is {MAX_SEED_COUNT:,}. List fewer")
        return raw_seeds
    if not (str(raw_seeds).isdecimal() and 1 <= int(raw_seeds) <= MAX_SEED_COUNT):
        raise ValueError(f"this must be a count of seeds from 1 to {MAX_SEED_COUNT:,}, or a list of seeds")
    return list(range(int(raw_seeds)))


Seeds = Annotated[UniqueList[Seed], BeforeValidator(_parse_seeds), AfterValidator(sorted)]
Axes = Annotated[list[Axis], BeforeValidator(lambda axes: [axes] if isinstance(axes, str) else axes)]


class ThinningConfig(ConfigSection):
    """A subset of the grid for one expensive width."""

    sizes: UniqueList[Size] | None = None
    seeds: Seeds | None = None


class PublishedResults(ConfigSection):
    """Published results to compare the study with."""

    source: str
    seeds: Annotated[Count, Field(ge=2)]
    # (mean, standard deviation) by dataset and width.
    rmse: dict[str, Annotated[dict[Width, tuple[Positive, Positive]], DistinctKeys]]


class AnswerConfig(ConfigSection):
    """The options of a search for one table's model, which runs instead of a grid."""

    tolerance: Proportion = 0.02  # by which the model's validation error may exceed the best net's
    max_bytes: Count | None = None  # if set, the best net within this size is saved
    goal_rmse: Positive | None = None
    teacher: str | None = None  # module:factory of a scikit-learn estimator that replaces the built-in ensemble
    teacher_directory: str | None = None  # searched for that module, in addition to the working directory
    threshold: OpenProportion | None = None  # the probability from which the rarer of two classes is predicted
    min_recall: Annotated[Positive, Field(le=1)] | None = None  # of that class; it sets the threshold

    @model_validator(mode="after")
    def _check_operating_point(self) -> Self:
        if self.threshold and self.min_recall:
            raise ValueError("give threshold or min_recall, not both, since min_recall sets the threshold")
        return self


class Study(ConfigSection):
    name: Name
    datasets: list[DatasetConfig] = []
    experiments: dict[str, JsonValue] | None = None  # instead of datasets; each experiment validates its own keys
    sizes: UniqueList[Size] | None = None
    widths: UniqueList[Width] = ["d", "d+1", "4d"]
    depths: UniqueList[Depth] = [1, 2, 4]
    seeds: Seeds = list(range(16))
    thin: Annotated[dict[Width, ThinningConfig], DistinctKeys] = {}
    rounding: Rounding = "up"
    protocol: ProtocolName = "standard"
    split: SplitConfig = SplitConfig()
    training: dict[str, Any] = {}
    recipes: dict[Name, dict[str, Any]] = {}
    sweep: Sweep = {}
    job_per: Axes | Literal["auto"] = "auto"
    engine: EngineChoice = "auto"
    keep_weights: bool = False
    mirror: str | None = None
    results: Annotated[str, Field(pattern=r"^([A-Za-z]:)?[\w./\\ -]+$")] | None = None
    boosted_trees: bool = True
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    margin: Annotated[float, Field(gt=0, lt=1)] = 0.05
    claims: list[Claim] = []
    generalisation_gap: Annotated[float, Field(ge=0.001, lt=1)] | None = None  # of error rates
    published: PublishedResults | None = None
    figures: FigureConfig = FigureConfig()
    answer: AnswerConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_split_defaults(cls, raw_config: Any) -> Any:
        """Add the defaults of `split` that follow from `protocol: paper` and from `answer`."""
        if not isinstance(raw_config, dict) or not isinstance(raw_config.get("split", {}), dict):
            return raw_config
        defaults: dict[str, Any] = {}
        if raw_config.get("protocol") == "paper":
            defaults |= {"validation": 0, "duplicates": "anywhere"}
        if raw_config.get("answer") is not None:
            defaults["same_test"] = True
        if not defaults:
            return raw_config
        return raw_config | {"split": defaults | raw_config.get("split", {})}

    @model_validator(mode="before")
    @classmethod
    def _apply_outlier_defaults(cls, raw_config: Any) -> Any:
        """Make `outliers: keep` the default for tables under `protocol: paper`."""

        def keep_outliers(dataset: Any) -> Any:
            is_table = isinstance(dataset, dict) and "function" not in dataset
            return {"outliers": "keep"} | dataset if is_table else dataset

        is_paper = isinstance(raw_config, dict) and raw_config.get("protocol") == "paper"
        if is_paper and isinstance(raw_config.get("datasets"), list):
            return raw_config | {"datasets": list(map(keep_outliers, raw_config["datasets"]))}
        return raw_config

    @model_validator(mode="before")
    @classmethod
    def _move_loss_to_datasets(cls, raw_config: Any) -> Any:
        """Move `LOSS_KEYS` from `training` to each dataset without a loss, since the loss defines its task."""
        if not isinstance(raw_config, dict):
            return raw_config
        if raw_config.keys() & LOSS_KEYS:
            raise ValueError("loss and quantile belong under `training`, as in `training: {loss: huber}`")
        training = raw_config.get("training")
        datasets = raw_config.get("datasets")
        if not (isinstance(training, dict) and isinstance(datasets, list) and training.keys() & LOSS_KEYS):
            return raw_config
        loss_options = {key: value for key, value in training.items() if key in LOSS_KEYS}

        def add_loss(dataset: Any) -> Any:
            if not isinstance(dataset, dict) or ("loss" in dataset and "loss" in loss_options):
                return dataset
            return loss_options | dataset

        other_options = {key: value for key, value in training.items() if key not in LOSS_KEYS}
        return raw_config | {"training": other_options, "datasets": list(map(add_loss, datasets))}

    @model_validator(mode="after")
    def _check_datasets(self) -> Self:
        if bool(self.datasets) == (self.experiments is not None):
            raise ValueError("datasets: list at least one, or else give `experiments`, but not both")
        variants = [variant for dataset in self.datasets for _, variant in self.list_variants(dataset)]
        for datasets in (self.datasets, variants):
            for name, count in Counter(dataset.name.lower() for dataset in datasets).items():
                if count > 1:
                    raise ValueError(f"datasets: {count} are named {name!r}. Give each a unique name")
        return self

    def list_variants(self, dataset: DatasetConfig) -> list[tuple[DatasetConfig, Variant]]:
        """Return (dataset at one noise level, variant) for each noise level and each combination of swept keys."""
        base_datasets = [dataset] if "noise" in self.sweep else dataset.expand_noise_levels()
        return [
            (base_dataset, variant)
            for base_dataset in base_datasets
            for variant in list_sweep_variants(base_dataset.name, self.sweep, DatasetConfig)
        ]

    @cached_property
    def dataset_variants(self) -> dict[str, Variant]:
        return {variant.name: variant for dataset in self.datasets for _, variant in self.list_variants(dataset)}

    @cached_property
    def recipe_variants(self) -> dict[str, Variant]:
        return {
            variant.name: variant
            for base_name in sorted(self.recipes) or [DEFAULT_RECIPE]
            for variant in list_sweep_variants(base_name, self.sweep, TrainingConfig)
        }

    @cached_property
    def datasets_by_name(self) -> dict[str, DatasetConfig]:
        """Every variant of every dataset, by its name in the result tables."""
        return {
            variant.name: apply_dataset_variant(base_dataset, variant)
            for dataset in self.datasets
            for base_dataset, variant in self.list_variants(dataset)
        }

    def get_swept_values(self, dataset_name: str, recipe_name: str) -> SweptValues:
        return self.dataset_variants[dataset_name].values | self.recipe_variants[recipe_name].values

    @property
    def has_recipes(self) -> bool:
        """Whether there are named recipes, from `recipes` or from a sweep."""
        return bool(self.recipes) or any(map(is_training_key, self.sweep))

    @property
    def output_directory(self) -> Path:
        return Path(self.results or f"results/{self.name}")

    @property
    def folder(self) -> Path:
        """The name under which users' Snakemake rules read `output_directory`."""
        return self.output_directory

    @property
    def runs_in_file_directory(self) -> bool:
        """Whether the study runs in the directory of its file, where its relative paths then start."""
        return self.results == "."

    def to_json(self, *excluded_keys: str) -> str:
        """Return the keys that were set, as JSON that is independent of comments and key order."""
        return json.dumps(self.model_dump(mode="json", exclude_unset=True, exclude=set(excluded_keys)), sort_keys=True)

    @property
    def selection(self) -> str:
        """How epochs and depths are selected: on "validation" rows, or by an "oracle" on the test rows."""
        return "validation" if self.split.validation else "oracle"

    @property
    def recipe_names(self) -> list[str]:
        return list(self.recipe_variants)

    @cached_property
    def last_epoch_recipes(self) -> list[str]:
        """The names of the recipes with `select: last`."""
        return [name for name in self.recipe_names if self.get_training_config(self.datasets[0], name).select == "last"]

    @property
    def selects_best_epoch(self) -> bool:
        """Whether any recipe has `select: best`."""
        return self.last_epoch_recipes != self.recipe_names

    def list_notices(self) -> list[str]:
        """Return a message for each decision of `engine: auto` that the user may not expect."""
        if self.engine != "auto" or not self.datasets:
            return []
        configs = [self.get_training_config(self.datasets[0], name) for name in self.recipe_names]
        optimizers = sorted({config.optimizer for config in configs if not config.has_built_in_optimizer})
        return [
            f"{optimizer} runs on the torch engine, which is far slower: only sgd and adamw are fused."
            for optimizer in optimizers
        ]

    def get_sizes(self, dataset: DatasetConfig) -> list[Size]:
        default_sizes: list[Size] = [250, 1000, 4000] if dataset.function else ["all"]
        return dataset.sizes or self.sizes or default_sizes

    def get_depths(self, width_rule: str) -> list[DepthRule]:
        """Return `depths`, or if `width_rule` lists its layers, their count."""
        layer_count = len(list_layer_rules(width_rule))
        return [layer_count] if layer_count else self.depths

    @property
    def architecture_count(self) -> int:
        return sum(len(self.get_depths(width_rule)) for width_rule in self.widths)

    def get_training_config(self, dataset: DatasetConfig, recipe_name: str) -> TrainingConfig:
        """Return the protocol's defaults, overridden by `training`, then by the recipe, and then by the sweep."""
        variant = self.recipe_variants[recipe_name]
        options = variant.apply_values(self.training | self.recipes.get(variant.base_name, {}))
        defaults = get_protocol_defaults(self.protocol, bool(dataset.function), options.get("optimizer"))
        if "steps" in options:
            defaults["epochs"] = None
        if options.get("select") == "last":
            defaults["patience"] = None
        return TrainingConfig.model_validate(defaults | options)
