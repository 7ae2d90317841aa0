"""Lists the public flags and Python names. Run it to record additions in tests/surface/."""

import ast
import collections.abc
import dataclasses
import importlib
import inspect
import json
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import dspack

ROOT = Path(__file__).parents[2]
RECORDS = ROOT / "tests/surface"
CHECKPOINT = RECORDS / "checkpoint.pickle"
MODULES = ["dspack", "dspack.returnn"]
# The other classes are made by the package alone.
CONSTRUCTED = r"Array|Audio|Graph|Image|Loader|Sampler|\w+Dataset"
PROTOCOLS = ["__getitem__", "__getitems__", "__iter__", "__len__", "__contains__"]
PROTOCOLS += ["__arrow_c_stream__", "__arrow_c_schema__"]


def run(*arguments):
    command = [sys.executable, "-m", "dspack", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def cli():
    commands = re.findall(r"(?m)^  (\w+)  ", run("--help").split("Options:")[0])
    for command in sorted(set(commands) - {"help"}):
        text = run(command, "--help").split("Examples:")[0]
        for usage in re.findall(r"(?m)^(?:Usage: | {7})(dspack .*)", text):
            yield usage.replace(" [OPTIONS]", "")
        for entry in re.split(r"(?m)^(?= {2}[-<\[]| {6}--)", text)[1:]:
            yield from (f"dspack {command} {it}" for it in _option(entry))
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"id": str(n), "numbers": [n], "kind": "a"} for n in range(4)]
        pack = dspack.write(Path(folder, "a.dspack"), rows, key="id")
        for what, path in (("PACK", pack.path), ("SET", folder)):
            found = json.loads(run("info", path, "--json", "--stats"))
            yield from (f"dspack info {what} --json: {it}" for it in _keys(found, ""))


def _option(entry):
    short, name, value = re.match(r" +(?:(-\w), )?([^ \n\[]+|\S+)( <\S+|\[=\S+)?", entry).groups("")
    yield name + re.sub(r"<.*>", "<VALUE>", value)
    if short:
        yield f"{short} is {name}"
    choices = re.findall(r"(?m)^ +- ([\w-]+):", entry) + re.findall(r"\b[a-z]+\b", value)
    for listed in re.findall(r"\[possible values: (.*?)\]", entry):
        choices += listed.split(", ")
    yield from (f"{name} takes {choice}" for choice in choices)
    defaults = re.findall(r"\[default: (?!detected|all)(\S+)\]", entry)
    yield from (f"{name} is by default {it}" for it in defaults)


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield f"{path}.{name}"
            yield from _keys(item, f"{path}.{name}")


def python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                yield from _class(path, value)
            else:
                yield from _function(path, value) if callable(value) else [path]
    yield from _ray()


def _ray():
    """From its source, since importing Ray takes seconds. Each function has its own module."""
    folder = Path(dspack.__file__).with_name("ray")
    (names,) = re.findall(r"__all__ = (\[.*?\])", (folder / "__init__.py").read_text(), re.S)
    for name in ast.literal_eval(names):
        body = ast.parse((folder / f"_{name}.py").read_text(encoding="utf-8")).body
        (arguments,) = (it.args for it in body if getattr(it, "name", None) == name)
        for node in ast.walk(arguments):
            node.annotation = None
        yield from _function(f"dspack.ray.{name}", eval(f"lambda {ast.unparse(arguments)}: 0"))


def _function(path, function):
    """What a call must give or may give by position is one line, since nothing can be added."""
    head = []
    for it in inspect.signature(function).parameters.values():
        spelled = str(it.replace(annotation=it.empty))
        if it.kind is it.KEYWORD_ONLY and it.default is not it.empty:
            yield f"{path}(..., {spelled})"
        elif it.kind is not it.VAR_KEYWORD and it.name != "self":
            head.append(spelled + "=" * (it.kind is it.KEYWORD_ONLY))
    yield f"{path}({', '.join(head)})"


def _class(path, kind):
    yield f"class {path}"
    for base in (collections.abc.Sequence, collections.abc.Mapping, dict, Exception, dspack.View):
        if issubclass(kind, base) and kind is not base:
            yield f"class {path}({base.__name__})"
    if re.fullmatch(CONSTRUCTED, kind.__name__):
        yield from _function(path, kind.__init__)
    own = [it for it in kind.__mro__ if it.__module__.startswith("dspack")]
    names = {name for it in own for name in [*vars(it), *inspect.get_annotations(it)]}
    names |= (
        {it.name for it in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    )
    for name in names:
        member = getattr(kind, name, None)
        if name.startswith("_") or getattr(member, "__name__", "") == "_refuse_change":
            continue
        if inspect.isfunction(member):
            yield from _function(f"{path}.{name}", member)
        else:
            yield f"{path}.{name}"
    yield from (f"{path}.{name}" for name in PROTOCOLS if hasattr(kind, name))


def checkpoint():
    """What people may have pickled beside a model. It refers to no file."""
    sampler = dspack.Sampler(1000, seed=3, batch_size=4, rank=0, world_size=1)
    sampler.set_epoch(2)
    keys = ["a", b"a", 7, -(10**30), 2.5, None, (1, "x"), frozenset([3])]
    return {
        "list": dspack.share([{"a": [1, 2.5]}, ("x", b"y"), {4}])[1:],
        "dict": dspack.share({key: number for number, key in enumerate(keys)}),
        "rules": [
            dspack.Audio(mono=True),
            dspack.Image(resize=8),
            dspack.Array("int8", pad=-1),
            dspack.Graph(follow_batch="x"),
        ],
        "sampler": sampler,
    }


LISTS = {"cli": cli, "python": python}


def recorded(name):
    path = RECORDS / f"{name}.txt"
    return set(path.read_text(encoding="utf-8").splitlines()) if path.exists() else set()


if __name__ == "__main__":
    # It only adds. Breaking a promise takes an edit by hand.
    for name, listed in LISTS.items():
        lines = sorted(recorded(name) | set(listed()))
        (RECORDS / f"{name}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    if not CHECKPOINT.exists():
        CHECKPOINT.write_bytes(pickle.dumps(checkpoint(), protocol=4))
