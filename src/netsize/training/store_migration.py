"""Migration of a store of format 1, whose keys hold a hash of the code where later ones hold NUMERICS_VERSION."""

from collections import defaultdict
from collections.abc import Iterable

from netsize.training.run_config import BATCHED_ENGINE, STORED_ENGINE_NAMES, RunConfig
from netsize.training.run_store import RunStore, StoredRuns, read_runs, write_runs
from netsize.utils.hashing import DIGEST_GLOB, compute_digest

# The code of each engine in release 0.1.0, whose bits are version 1 of the numerics.
RELEASED_CODE_DIGESTS = {
    "auto": "9558e292e7852a8f",
    "cpu": "9fd0a917e56c3642",
    "gpu": "62c58d803a749537",
    "torch": "8a88c4c5580890d6",
}
INEXACT_ENGINES = (b"gpu", b"batched")  # that release's engines whose bits differed from the CPU's


def migrate_store(store: RunStore, run_configs: Iterable[RunConfig]) -> None:
    """Move each file of format 1 to its current key, completely or not at all.

    A file that other code trained stays, such as one of a user's optimizer that is not in `run_configs`.
    """
    optimizer_digests = {compute_digest(code_digest, ""): "" for code_digest in RELEASED_CODE_DIGESTS.values()}
    for run_config in run_configs:
        code_digest = compute_digest(RELEASED_CODE_DIGESTS["torch"], run_config.optimizer_digest)
        optimizer_digests[code_digest] = run_config.optimizer_digest
    for path, metadata, runs in map(read_runs, store.list_run_files(DIGEST_GLOB)):
        serialized = metadata.get("setting", {})
        optimizer_digest = optimizer_digests.get(serialized.pop("code", ""))
        if optimizer_digest is None:
            continue
        serialized["numerics"] = 1
        if optimizer_digest:
            serialized["optimizer_code"] = optimizer_digest
        for engine, engine_runs in _group_by_stored_engine(runs, serialized["engine"]).items():
            migrated = serialized | {"engine": engine}
            new_path = store.directory / "runs" / compute_digest(migrated) / path.name
            write_runs(new_path, migrated, metadata["datasets"], engine_runs)
        path.unlink(missing_ok=True)


def _group_by_stored_engine(runs: StoredRuns, configured_engine: str) -> dict[str, StoredRuns]:
    """Group `runs` by the engine name in their current key."""
    exact_engine = STORED_ENGINE_NAMES.get(configured_engine, configured_engine)
    groups: dict[str, StoredRuns] = defaultdict(dict)
    for key, run in runs.items():
        engine = BATCHED_ENGINE if run.record["engine"] in INEXACT_ENGINES else exact_engine
        groups[engine][key] = run
    return groups
