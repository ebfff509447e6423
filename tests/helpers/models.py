"""Fit models on a table quickly, without the workflow."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from netsize import Model
from netsize.config.fit_config import build_search_config
from netsize.config.loading import parse_study
from netsize.data.dataset import PreparedDataset
from netsize.data.prepare import prepare_dataset
from netsize.nn.mlp import get_layers
from netsize.preprocessing.steps import SmoothClip
from netsize.reporting.csv_tables import read_table
from netsize.search.candidate_fitting import refit_candidate
from netsize.search.candidates import Candidate
from netsize.search.fold_data import FoldData
from netsize.search.folds import FoldSplitter
from netsize.search.net_training import FitContext
from netsize.search.thread_pool import ThreadPool
from netsize.training.run_store import RunStore
from netsize.workflow.preflight import open_study
from netsize.workflow.stages import answer
from netsize.workflow.stages.data import prepare_from_spec

QUICK_STUDY_OPTIONS = {"widths": [16], "depths": [1], "seeds": 1, "boosted_trees": False, "figures": {"dpi": 30}}


def build_table_study(path, target, steps=20, answer=None, study=None, **dataset_options):
    """Return the document of a study on one table. `target` is a name or a list, and `study` overrides keys."""
    target_key = "target" if isinstance(target, str) else "targets"
    dataset = {"name": "t", "path": str(path), target_key: target} | dataset_options
    document = {"name": "t", "results": ".", "datasets": [dataset], "answer": answer or {}}
    return document | QUICK_STUDY_OPTIONS | {"training": {"steps": steps}} | (study or {})


def prepare_fold(*arguments, **options):
    """Return the `FoldData` of a table's first test fold, and a single-threaded `FitContext`."""
    study = parse_study(build_table_study(*arguments, **options))
    data = prepare_dataset(study.datasets[0], ["all"], [0], study.split)
    fold_data = FoldData(data, FoldSplitter(data, study.split).get_test_folds()[0])
    return fold_data, FitContext(build_search_config(study, data.info), RunStore(Path("store")), ThreadPool(1))


def fit_quick_model(path, target, steps=20, optimizer="adamw", **options):
    """Return one dense model without a teacher, after saving and loading it, and the `FoldData` it was fitted on."""
    fold_data, context = prepare_fold(path, target, steps, **options)
    candidate = Candidate(16, 1, fold_data.data.info.feature_count)._replace(optimizer=optimizer, epochs=1)
    with context.pool:
        model = refit_candidate(candidate, {}, fold_data, context)
    model_file = Path(path).with_suffix(".json").name
    model.save(model_file)
    return Model.load(model_file), fold_data


def sparsify_model(model, seed, bin_count=12, density=0.3):
    """Return `model` with random bins, quantized tables and a random sparse net whose last two units are padding."""
    rng = np.random.default_rng(seed)
    preprocessor = model.preprocessor
    features = [feature._replace(final_steps=(SmoothClip(),)) for feature in preprocessor.all_features]
    positions = rng.integers(len(preprocessor.features), size=bin_count)
    lower_codes = rng.integers(-10_000, 8000, bin_count)
    upper_codes = lower_codes + rng.integers(1000, 6000, bin_count)
    preprocessor = replace(preprocessor, all_features=features).quantize_tables()
    preprocessor = preprocessor.append_bins(positions, lower_codes, upper_codes)
    architecture = model.shape._replace(input_count=preprocessor.input_count, width=10, depth=1 + seed % 3, skip=False)
    weights = rng.normal(0, 0.5, architecture.parameter_count).astype(np.float32)
    layers = get_layers(weights, architecture)
    for layer in layers:
        layer[:-1] *= rng.random(layer[:-1].shape) < density
    for layer in layers[1:]:
        layer[-3:-1] = 0
    return replace(model, preprocessor=preprocessor, shape=architecture, weights=weights).quantize_weights()


def run_answer_stages(*arguments, cores=1, report=False, **options):
    """Run the stages of a table's answer in the working directory. Return its tables and the prepared dataset."""
    files = open_study(build_table_study(*arguments, **options))
    study_json = files.study.to_json()
    info_file = files.get_info_file("t")
    result_files = files.list_result_files("tables")
    prepare_from_spec(files.dataset_specs["t"]).save(info_file)
    answer.fit_answer(study_json, "store", cores, info_file, str(files.search_file), result_files)
    table_files = [path for path in result_files if path.suffix == ".csv"]
    if report:
        report_files = files.list_result_files("report")
        answer.render_report(study_json, info_file, table_files, report_files)
        for path in [*result_files, *report_files]:
            assert path.exists()
    Path(".netsize-files").write_text("\n".join(name for names in files.output_captions.values() for name in names))
    return {path.stem: read_table(path) for path in table_files}, PreparedDataset.open(info_file)
