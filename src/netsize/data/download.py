"""Fetch a table from the mirror directory, OpenML or a URL, in that order. Only verified files are cached."""

import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial, partialmethod
from pathlib import Path, PurePosixPath
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import pandas as pd
import pooch
import requests

from netsize.data.audit import SuspectedMissingCodeError
from netsize.data.config import DatasetConfig
from netsize.data.openml_metadata import PARQUET_NOTE, apply_openml_description, convert_to_arff, find_parquet_url
from netsize.data.table import build_table, load_frame
from netsize.exceptions import UserError
from netsize.utils.files import get_cache_directory, lock_file, write_atomically
from netsize.utils.hashing import compute_file_sha256

TIMEOUT_SECONDS = 30.0  # without a byte from the server
MAX_ATTEMPTS = 3
RETRY_DELAY_SECONDS = 1.0
PERMANENT_HTTP_STATUSES = {400, 401, 403, 404, 410, 451}
OPENML_BUSY_CODE = 107  # the only OpenML error code that its client retries
logger = logging.getLogger(__name__)


def fetch_table(dataset: DatasetConfig, mirror: str | None) -> pd.DataFrame:
    """Return the typed frame from the first source that has valid content. `mirror` is a directory."""
    failures = []
    has_transient_failure = False
    for source_name, fetch in _list_sources(dataset, mirror):
        try:
            frame = fetch()
            build_table(frame, dataset)  # validates the content
        except SuspectedMissingCodeError:
            raise
        except Exception as error:  # the clients have no common base class, and any failure means "try the next source"
            has_transient_failure |= not isinstance(error, UserError)
            failures.append(f"{source_name}: {_summarize_error(error)}")
            logger.warning("%s", failures[-1])
        else:
            logger.info("read from %s", source_name)
            return frame
    message = "\n  ".join(["no source gave the table.", *failures])
    if has_transient_failure:
        message += "\nTry again later, or put the file in a `mirror` directory and give its `sha256`."
    raise UserError(message)


def _list_sources(dataset: DatasetConfig, mirror: str | None) -> Iterator[tuple[str, Callable[[], pd.DataFrame]]]:
    """Yield (name, fetch function) for each source. If `url` and `openml` are both set, `sha256` is the URL's."""
    if mirror and dataset.sha256:
        yield f"the mirror {mirror}", partial(_fetch_from_mirror, dataset, mirror)
    if dataset.openml:
        yield f"OpenML {dataset.openml}", partial(_fetch_from_openml, dataset, mirror)
    if dataset.url:
        yield dataset.url, partial(_fetch_from_url, dataset)


def _fetch_from_mirror(dataset: DatasetConfig, mirror: str) -> pd.DataFrame:
    files = (path for path in sorted(Path(mirror).rglob("*")) if path.is_file())
    path = next((path for path in files if compute_file_sha256(path) == dataset.sha256), None)
    if path is None:
        raise UserError("no file there has this sha256")
    frame = load_frame(dataset, path)
    if dataset.url:
        return frame
    return apply_openml_description(frame, dataset, path, _fetch_openml_description(dataset.openml or 0, mirror))


def _fetch_from_url(dataset: DatasetConfig) -> pd.DataFrame:
    url = str(dataset.url)

    def download(directory: Path) -> Path:
        downloader = pooch.HTTPDownloader(**_build_request_options())
        return Path(pooch.retrieve(url, dataset.sha256, "table", directory, downloader=downloader))

    suffix = "".join(PurePosixPath(urlsplit(url).path).suffixes[-2:]) or ".csv"
    return load_frame(dataset, _fetch_cached(str(dataset.sha256), suffix, download))


def _fetch_from_openml(dataset: DatasetConfig, mirror: str | None) -> pd.DataFrame:
    """Return the table from OpenML's ARFF file or, if that cannot be downloaded, from its Parquet file."""
    openml_id = dataset.openml or 0
    description_path = _fetch_openml_description(openml_id, mirror)
    notes = []
    try:
        download = partial(_download_from_openml, openml_id, "dataset.arff")
        arff_path = _fetch_cached(f"openml-{openml_id}", ".arff", download)
    except Exception as arff_error:  # the clients have no common base class
        if not find_parquet_url(description_path):
            raise
        try:
            arff_path = _fetch_parquet_as_arff(dataset)
        except Exception as parquet_error:
            is_permanent = isinstance(arff_error, UserError) and isinstance(parquet_error, UserError)
            message = f"ARFF: {_summarize_error(arff_error)}. Parquet: {_summarize_error(parquet_error)}"
            raise (UserError if is_permanent else OSError)(message) from None
        notes.append(PARQUET_NOTE)
    else:
        if dataset.sha256 and not dataset.url:
            _check_sha256(arff_path, dataset.sha256)
    frame = apply_openml_description(load_frame(dataset, arff_path), dataset, arff_path, description_path)
    frame.attrs["notes"] += notes
    return frame


def _check_sha256(path: Path, expected: str) -> None:
    actual = compute_file_sha256(path)
    if actual != expected:
        raise UserError(f"its sha256 is {actual}. If that is the right file, write this hash in the study")


def _fetch_parquet_as_arff(dataset: DatasetConfig) -> Path:
    openml_id = dataset.openml or 0
    if dataset.sha256 and not dataset.url and not dataset.content_sha256:
        raise UserError("`sha256` can verify only the ARFF file. Add `content_sha256` to accept this one")

    def download(directory: Path) -> Path:
        # The description is requested again, since the URL in a cached one may be out of date.
        description_path = _download_from_openml(openml_id, "description.xml", directory, with_metadata=True)
        parquet_path = directory / "table.parquet"
        # OpenML's client downloads Parquet over plain HTTP, without a timeout.
        pooch.HTTPDownloader(**_build_request_options())(find_parquet_url(description_path), str(parquet_path), None)
        arff_path = directory / "table.arff"
        arff_path.write_text(convert_to_arff(parquet_path, description_path.parent), encoding="utf-8")
        return arff_path

    return _fetch_cached(f"openml-{openml_id}-parquet", ".arff", download)


def _fetch_openml_description(openml_id: int, mirror: str | None) -> Path:
    name = f"openml-{openml_id}"
    if mirror and Path(mirror, f"{name}.xml").is_file():
        return Path(mirror, f"{name}.xml")
    try:
        return _fetch_cached(name, ".xml", partial(_download_from_openml, openml_id, "description.xml"))
    except UserError:
        raise
    except Exception as error:
        reason = _summarize_error(error)
        raise OSError(f"its description is missing ({reason}). A mirror may hold it as {name}.xml") from None


def _download_from_openml(openml_id: int, file_name: str, directory: Path, with_metadata: bool = False) -> Path:
    import openml  # slow to import

    # Its cache accepts truncated files and is unsafe for concurrent jobs, so each call gets an empty directory.
    openml.config.set_root_cache_directory(directory)
    openml.config.connection_n_retries = 1
    request = partialmethod(requests.Session.request, **_build_request_options())
    try:
        with (
            patch.dict(os.environ, OPENML_SKIP_PARQUET="true"),  # OpenML's md5 is that of the ARFF file
            patch.object(requests.Session, "request", request),
        ):
            openml.datasets.get_dataset(
                openml_id,
                download_data=file_name.endswith(".arff"),
                download_qualities=with_metadata,
                download_features_meta_data=with_metadata,
            )
    except (openml.exceptions.OpenMLPrivateDatasetError, openml.exceptions.OpenMLNotAuthorizedError):
        raise UserError("this dataset is private. Check the id, or set up your OpenML API key") from None
    except openml.exceptions.OpenMLServerException as error:
        if error.code == OPENML_BUSY_CODE:
            raise
        raise UserError(f"{error.message.removesuffix(' - None')} (code {error.code}). Check the id") from None
    return next(directory.rglob(file_name))


def _build_request_options() -> dict[str, Any]:
    return {"timeout": TIMEOUT_SECONDS, "hooks": {"response": _check_http_status}}


def _check_http_status(response: requests.Response, **_: Any) -> None:
    """Raise `UserError`, which is not retried, for a permanent HTTP error."""
    if response.status_code in PERMANENT_HTTP_STATUSES:
        raise UserError(f"the server answers {response.status_code} {response.reason}. Check the URL or the id")


def _fetch_cached(key: str, suffix: str, download: Callable[[Path], Path]) -> Path:
    """Return the cached file for `key`, calling `download(temporary_directory)` if there is no intact copy.

    Each file is named by its hash, so that corruption is detected.
    """
    cache_directory = get_cache_directory("downloads") / key
    with lock_file(cache_directory.with_suffix(".lock"), timeout=-1):
        for path in cache_directory.glob(f"*{suffix}"):
            if path.name == compute_file_sha256(path) + suffix:
                return path
        with tempfile.TemporaryDirectory() as directory:
            downloaded_path = _retry_download(partial(download, Path(directory)))
            path = cache_directory / (compute_file_sha256(downloaded_path) + suffix)
            with write_atomically(path) as temporary_path:
                shutil.copyfile(downloaded_path, temporary_path)
        return path


def _retry_download(download: Callable[[], Path]) -> Path:
    for attempt in range(1, MAX_ATTEMPTS):
        try:
            return download()
        except UserError:
            raise
        except Exception as error:
            logger.warning("attempt %d failed: %s", attempt, _summarize_error(error))
            time.sleep(RETRY_DELAY_SECONDS * attempt)
    return download()


def _summarize_error(error: Exception) -> str:
    if isinstance(error, requests.Timeout):
        return f"no response within {TIMEOUT_SECONDS:g} s"
    if isinstance(error, requests.ConnectionError):
        return "the server cannot be reached"
    return (str(error).strip() or type(error).__name__).splitlines()[0]
