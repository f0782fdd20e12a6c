"""Settings from YAML files and `--set`, in which an unknown key is an error."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from mammokit.core.errors import MammokitError

MOST_LEVELS, MOST_CHARACTERS = 20, 500_000
Item = TypeVar("Item")
OneOrMore = Annotated[
    tuple[Item, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Validate `values`, or say which setting in `source` is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            problem = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                problem = "there is no such setting"
            raise MammokitError(f"{source}: {key + ': ' if key else ''}{problem}.") from None

    def has_setting(self, key: str) -> bool:
        keys = _dotted_keys(self.model_dump(mode="json"))
        return any(each == key or each.endswith("." + key) for each in keys)

    def override(self, overrides: Mapping[str, Any]) -> Self:
        """A copy with dotted keys changed. One without its sections means the outermost."""
        hidden = {name: value for name, value in self if type(self).model_fields[name].exclude}
        values = self.model_dump(mode="json") | hidden
        keys = list(_dotted_keys(values))
        for key, value in overrides.items():
            *parents, leaf = _resolve(key, keys).split(".")
            section = values
            for parent in parents:
                section = section[parent]
            section[leaf] = value
        return self.parse(values, "--set")


def _dotted_keys(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield prefix + key
        if isinstance(value, Mapping):
            yield from _dotted_keys(value, f"{prefix}{key}.")


def _resolve(key: str, keys: Sequence[str]) -> str:
    matches = [key] if key in keys else [each for each in keys if each.endswith("." + key)]
    depth = min((each.count(".") for each in matches), default=0)
    matches = [each for each in matches if each.count(".") == depth]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise MammokitError(f"--set {key} could mean {' or '.join(matches)}. Give the whole key.")
    leaves = {each.rpartition(".")[2]: each for each in keys}
    close = get_close_matches(key.rpartition(".")[2], leaves, n=1)
    hint = f"Did you mean {leaves[close[0]]}?" if close else f"Choose from: {', '.join(keys)}."
    raise MammokitError(f"--set {key}: there is no such setting. {hint}")


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as a mapping, each value read as YAML."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise MammokitError(f"--set {assignment}: write KEY=VALUE, as in --set preset=small.")
        if key.strip() in parsed:
            raise MammokitError(f"--set {key} is given twice. A list is written '{key}=[a, b]'.")
        parsed[key.strip()] = _load_yaml(value, f"--set {key}")
    return parsed


def read_yaml(path: Path, *, as_text: bool = False) -> dict[str, Any]:
    """With `as_text`, every value is the text that was typed."""
    if not path.is_file():
        raise MammokitError(f"{path} does not exist.")
    if path.stat().st_size > MOST_CHARACTERS:
        raise _too_long(str(path))
    values = _load_yaml(path.read_bytes(), str(path), _TextLoader if as_text else _Loader)
    if not isinstance(values, dict):
        raise MammokitError(f"{path} must hold `key: value` lines.")
    return values


class _Loader(yaml.SafeLoader):
    """Of a key that is written twice, PyYAML would silently keep the second."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats {key.value}.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    yaml_implicit_resolvers = {"<": _Loader.yaml_implicit_resolvers["<"]}  # noqa: RUF012


def _load_yaml(text: str | bytes, source: str, loader: type[_Loader] = _Loader) -> Any:
    try:
        reader = loader(text)
        if (root := reader.get_single_node()) is None:
            return None
        _check_expanded(root, source)
        return reader.construct_document(root)
    except MammokitError:
        raise
    except RecursionError:
        raise _too_deep(source) from None
    except Exception as error:  # A value that does not suit its tag may raise anything.
        raise MammokitError(f"{source} is not valid YAML: {error}") from None


def _check_expanded(root: yaml.Node, source: str) -> None:
    """A few aliases can stand for billions of values, or for themselves."""
    waiting, characters = [(root, 0)], 0
    while waiting:
        node, level = waiting.pop()
        characters += len(node.value) or 1
        if level > MOST_LEVELS:
            raise _too_deep(source)
        if characters > MOST_CHARACTERS:
            raise _too_long(source)
        if isinstance(node, yaml.CollectionNode):
            is_mapping = isinstance(node, yaml.MappingNode)
            parts = chain.from_iterable(node.value) if is_mapping else node.value
            waiting += [(part, level + 1) for part in parts]


def _too_deep(source: str) -> MammokitError:
    return MammokitError(f"{source} is nested over {MOST_LEVELS} levels deep, which is the limit.")


def _too_long(source: str) -> MammokitError:
    return MammokitError(
        f"{source} is over the limit of {MOST_CHARACTERS:,} characters for settings, "
        "counting each alias as what it stands for."
    )
