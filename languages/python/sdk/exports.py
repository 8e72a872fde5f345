"""Builds the two classes that componentize-py looks for in a plugin's module."""

import importlib
import json
import sys
import tomllib
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from . import setting
from .batch import Answer, Request

S = TypeVar("S")
T = TypeVar("T")

# The standard library imports these on first use, when a plugin can no longer read files.
_IMPORTED_LATE = (
    "_strptime",  # datetime.strptime
    "heapq",  # Counter.most_common
    "encodings.ascii",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.unicode_escape",
    "encodings.utf_8_sig",
    "encodings.utf_16",
)


def plugin(settings: type[S], decide: Callable[[Request, S], Answer]) -> tuple[type, type]:
    """Makes the plugin: `About, Decision = plugin(Settings, decide)`."""
    schema = setting.json_schema(settings)
    # The variable keeps mypy from taking the rest of the function for unreachable.
    platform: str = sys.platform
    if platform != "wasi":
        # The bindings exist only in a build. A native test calls `decide` itself.
        return object, object

    from componentize_py_types import Err  # type: ignore[import-not-found]
    from wit_world.exports.about import Info  # type: ignore[import-not-found]

    from . import convert

    # This runs during the build, while the project's files can still be read.
    for module in _IMPORTED_LATE:
        importlib.import_module(module)
    pyproject = Path(__file__).parents[2] / "pyproject.toml"
    project = tomllib.loads(pyproject.read_text(encoding="utf-8")).get("project", {})
    name, version = project.get("name", "plugin"), project.get("version", "0.0.0")
    info = Info(name, version, project.get("description", ""), schema)

    def call(run: Callable[[], T], prefix: str = "") -> T:
        """Runs the author's code. Whatever it raises becomes the contract's error."""
        try:
            return run()
        except Exception as error:
            raise Err(convert.write_text(prefix + _report(error))) from None
        finally:
            # The interpreter never exits, so nothing else would flush what was printed.
            sys.stdout.flush()
            sys.stderr.flush()

    def parse(text: str) -> S:
        return setting.read(settings, json.loads(text))

    class About:
        def describe(self) -> Any:
            return info

        def check_settings(self, text: str) -> None:
            call(lambda: parse(text))

    class Decision:
        def decide(self, request: Any) -> Any:
            values = call(lambda: parse(request.context.settings), "settings: ")
            return call(lambda: convert.write_answer(decide(convert.read_request(request), values)))

    return About, Decision


def _report(error: Exception) -> str:
    """Returns the error's message. Any but a ValueError may be a bug, so its place is logged."""
    if type(error) is ValueError:
        return str(error)
    # Runaway recursion would fill the log, so only the innermost calls are shown.
    for frame, line in list(traceback.walk_tb(error.__traceback__))[-10:]:
        code = frame.f_code
        if code.co_filename != __file__:
            print(f"at {Path(code.co_filename).name}:{line}, in {code.co_name}")
    return f"{type(error).__name__}: {error}"
