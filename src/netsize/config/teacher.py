"""Load, validate and hash the estimator that `answer: {teacher: ...}` names."""

import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from netsize.config.schema import AnswerConfig
from netsize.exceptions import UserError
from netsize.nn.tasks import Task
from netsize.utils import user_code
from netsize.utils.config_fields import IMPORT_PATH
from netsize.utils.hashing import compute_digest

OBJECT_PREFIX = "Python object "
MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

_REGISTERED_TEACHERS: dict[str, Any] = {}


@contextmanager
def register_teacher(teacher: Any) -> Iterator[str | None]:
    """Yield the value of the study key for `teacher`: None, an import path, an estimator or a factory.

    An object gets a name that is valid only in the block. Since no hash can cover everything that an object depends
    on, the name is random, so no stored search is ever reused for it.
    """
    if teacher is None or isinstance(teacher, str):
        yield teacher
        return
    name = f"{OBJECT_PREFIX}{getattr(teacher, '__name__', type(teacher).__name__)} {uuid.uuid4().hex[:12]}"
    _REGISTERED_TEACHERS[name] = teacher
    try:
        yield name
    finally:
        del _REGISTERED_TEACHERS[name]


def load_teacher_factory(answer: AnswerConfig) -> Callable[[], Any] | None:
    """Return a function that creates an unfitted estimator, or None for the built-in ensemble."""
    if answer.teacher is None:
        return None
    source = _load_source(answer.teacher, answer.teacher_directory)
    if hasattr(source, "fit") and not isinstance(source, type):
        from sklearn.base import clone  # slow to import

        return partial(clone, source)
    return source


def check_teacher(answer: AnswerConfig, task: Task) -> None:
    """Raise `UserError` unless the teacher can be created, and has the methods that `task` needs."""
    estimator = _create_estimator(answer)
    class_name = type(estimator).__name__
    if not hasattr(estimator, "fit"):
        raise UserError(f"teacher: it returned a {class_name}, which has no fit method. Return an unfitted estimator.")
    if task.is_classification:
        if not hasattr(estimator, "predict_proba"):
            raise UserError(
                f"teacher: the target holds classes, and {class_name} has no predict_proba. "
                "Use a classifier that has it."
            )
    elif not hasattr(estimator, "predict") or _is_classifier(estimator):
        raise UserError(f"teacher: the target holds numbers, and {class_name} is not a regressor. Use a regressor.")


def compute_teacher_digest(answer: AnswerConfig) -> str:
    """Return a hash of the teacher's name, the user's code, the estimator's parameters and its library's version."""
    if answer.teacher is None or answer.teacher.startswith(OBJECT_PREFIX):
        return answer.teacher or ""
    estimator = _create_estimator(answer)
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    packages = {type(part).__module__.partition(".")[0] for part in [estimator, *parameters.values()]}
    return compute_digest(
        answer.teacher,
        user_code.compute_code_digest("teacher", answer.teacher),
        MEMORY_ADDRESS.sub("", repr(parameters)),
        {name: str(getattr(sys.modules.get(name), "__version__", "")) for name in packages},
    )


def _load_source(name: str, directory: str | None) -> Any:
    if name in _REGISTERED_TEACHERS:
        return _REGISTERED_TEACHERS[name]
    if name.startswith(OBJECT_PREFIX):
        raise UserError(
            "teacher: it was a Python object, which is not stored. "
            "Call netsize.run with it again, or replace it with module:factory."
        )
    if not IMPORT_PATH.fullmatch(name):
        raise UserError(f"teacher: expected module:factory, as in sklearn.svm:SVR, got {name!r}.")
    if name.startswith("__main__:"):
        raise UserError("teacher: other processes cannot import __main__. Pass the object itself, and not its name.")
    if directory and directory not in sys.path:
        sys.path.insert(0, directory)
    return user_code.load_object("teacher", name)


def _create_estimator(answer: AnswerConfig) -> Any:
    create_estimator = load_teacher_factory(answer)
    assert create_estimator is not None
    try:
        return create_estimator()
    except Exception as error:  # the user's factory can raise anything
        raise UserError(
            f"teacher: cannot create the estimator ({type(error).__name__}: {error}). "
            "Give a class or a function that takes no arguments, or an estimator that sklearn.clone accepts."
        ) from error


def _is_classifier(estimator: Any) -> bool:
    from sklearn.base import is_classifier  # slow to import

    with suppress(AttributeError):  # the estimator has no scikit-learn tags
        return bool(is_classifier(estimator))
    return hasattr(estimator, "predict_proba")
