"""Tells installed libraries from the user's code, and which of them read files out of sight."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Set

# These have native code, or may call some. They open files through Python, but for the calls named.
_NATIVE_READERS = {
    "charset_normalizer": "",
    "dspack": "dspack.convert dspack.merge dspack.ray dspack.returnn",
    "markupsafe": "",
    "msgpack": "",
    "numpy": "ctypeslib",
    "orjson": "",
    "pandas": "HDFStore read_hdf read_iceberg read_orc read_parquet read_spss read_sql "
    "read_sql_query read_sql_table read_xml",
    "pil": "",
    "pillow": "",
    "pyyaml": "",
    "regex": "",
    "scipy": "mmread",
    "sentencepiece": "Load SentencePieceProcessor SentencePieceTrainer load",
    "tiktoken": "",
    "tokenizers": "from_file from_pretrained train",
    "torch": "DataLoader from_file jit multiprocessing",
    "transformers": "from_pretrained pipeline",
    "yaml": "",
    # From the standard library. Other processes are noticed as they start, but not if spawned.
    "concurrent": "ProcessPoolExecutor",
    "ctypes": "CDLL WinDLL cdll windll",
    "dbm": "open",
    "multiprocessing": "Pool Process get_context",
    "shelve": "open",
    "sys": "stdin",
}
_STANDARD_FOLDER = os.path.join(sysconfig.get_path("stdlib"), "")
_OWN_FOLDER = os.path.join(os.path.dirname(__file__), "")


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python, to dspack or to an installed package."""
    in_packages = re.search(r"[/\\](site|dist)-packages[/\\]", path) is not None
    return in_packages or path.startswith((_STANDARD_FOLDER, _OWN_FOLDER))


def is_library(package: str) -> bool:
    """Of a top-level module, which need not have been imported."""
    if (module := sys.modules.get(package)) is not None:
        places = [vars(module).get("__file__"), *vars(module).get("__path__", ())]
    elif package.isidentifier() and (spec := importlib.util.find_spec(package)) is not None:
        places = [spec.origin if spec.has_location else None]
        places += spec.submodule_search_locations or ()
    else:
        return False
    if not any(places):
        return package in sys.stdlib_module_names
    return any(place and is_installed(place) for place in places)


def source_of(name: str) -> str | None:
    """The file of a module, or of its package if that is not imported yet. It imports nothing."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    package = name.partition(".")[0]
    if package in sys.modules:
        return source_of(package)
    spec = importlib.util.find_spec(package) if package.isidentifier() else None
    return spec.origin if spec is not None and spec.has_location else None


@functools.cache
def version(package: str) -> str | None:
    if package in sys.stdlib_module_names:
        return None
    try:
        return importlib.metadata.version(package)
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return None


def reads_unseen(package: str, names: Set[str]) -> bool:
    """Whether code that uses this library, and these `names`, may read files in native code."""
    calls = _NATIVE_READERS.get(package.lower())
    if calls is not None or package in sys.stdlib_module_names:
        return not names.isdisjoint((calls or "").split())
    distributions = [package] if version(package) else _distributions().get(package)
    return not distributions or any(_has_native_code(name, set()) for name in distributions)


_distributions = functools.cache(importlib.metadata.packages_distributions)


def _has_native_code(name: str, visited: set[str]) -> bool:
    """In a distribution or in one that it requires."""
    name = name.lower().replace("-", "_")
    if name in visited or name in _NATIVE_READERS:
        return False
    visited.add(name)
    try:
        distribution = importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        return False
    if "-none-any" not in (distribution.read_text("WHEEL") or ""):
        return True
    # Those with a condition are extras, or fill in for an old Python or another system.
    required = [it for it in distribution.requires or () if ";" not in it]
    return any(_has_native_code(re.split(r"[^\w.-]", it)[0], visited) for it in required)
