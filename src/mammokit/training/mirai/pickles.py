"""PyTorch's old file format, read as inert data. No name in a file is ever imported or called."""

import pickle
import re
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
import torch

from mammokit.core.errors import MammokitError

_MAGIC, _PROTOCOL = 0x1950A86A20F9469CFC6C, 1001
_STORAGES = {
    "Float": "f4", "Double": "f8", "Half": "f2", "Long": "i8", "Int": "i4", "Short": "i2",
    "Char": "i1", "Byte": "u1", "Bool": "b1",
}  # fmt: skip
_ALLOWED = re.compile(
    r"(onconet|torch\.nn|torch\.optim)\..+"
    r"|torch\._utils\._rebuild_(tensor|tensor_v2|parameter)"
    rf"|torch(\.cuda)?\.({'|'.join(_STORAGES)})Storage|torch\.(Size|device)"
    r"|numpy\.(ndarray|dtype|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|argparse\.Namespace|collections\.(defaultdict|Counter)|_codecs\.encode"
    r"|copy_?reg\._reconstructor"
    r"|(__builtin__|builtins)\.(set|frozenset|list|dict|int|long|float|object|bytes|x?range|slice)"
)


class SurpriseError(Exception):
    """The file is not as Mirai's are known to be."""


class Inert:
    """Stands in for any class or function, and only remembers what it was given."""

    name: ClassVar[str]
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __call__(self, *_: Any) -> "Inert":  # A bound method is saved as the result of a call.
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None: ...

    def append(self, value: Any) -> None: ...


class _Reader(pickle.Unpickler):
    def __init__(self, file: BinaryIO, any_name: bool) -> None:
        super().__init__(file, encoding="latin1")
        self.any_name = any_name
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> type:
        whole = f"{module}.{name}"
        if whole == "collections.OrderedDict":
            return OrderedDict
        if not (self.any_name or _ALLOWED.fullmatch(whole)):
            raise SurpriseError(f"it names {whole[:80]!r}, which is not on the allow-list")
        return type("Inert", (Inert,), {"name": whole})

    def persistent_load(self, saved: Any) -> Any:
        if saved[0] == "module":  # The class, then its source text.
            return saved[1]
        tag, kind, key, _, _, view = saved
        if tag != "storage" or view is not None:
            raise SurpriseError("it keeps its numbers in an unknown way")
        dtype = _STORAGES[kind.name.rpartition(".")[2].removesuffix("Storage")]
        return self.storages.setdefault(key, _Storage(np.dtype("<" + dtype)))


class _Storage:
    """Its values follow the pickle that mentions it."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.values = np.empty(0, dtype)

    def read(self, file: BinaryIO, file_size: int) -> None:
        size = int.from_bytes(file.read(8), "little") * self.values.itemsize
        if file.tell() + size > file_size:
            raise EOFError("it ends too soon")
        self.values = np.frombuffer(bytearray(file.read(size)), self.values.dtype)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read or interpreted."""
    try:
        yield
    except (MammokitError, OSError):
        raise
    except SurpriseError as error:
        raise MammokitError(f"{path} cannot be imported: {error}.") from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise MammokitError(
            f"{path} is damaged, or is not what Mirai saves ({type(error).__name__}: "
            f"{str(error)[:100]}). Download it again."
        ) from None


def read_pickle(path: Path, any_name: bool) -> Any:
    with path.open("rb") as file:
        return _Reader(file, any_name).load()


def read_saved(path: Path, any_name: bool) -> Any:
    """What `torch.save` wrote. With `any_name`, names beyond the allow-list are made inert too."""
    with path.open("rb") as file:
        if file.peek(2).startswith(b"PK"):
            raise SurpriseError("it is a zip file, and Mirai's weights are in PyTorch's old format")

        def plain() -> Any:
            return _Reader(file, any_name).load()

        if plain() != _MAGIC or plain() != _PROTOCOL or not plain()["little_endian"]:
            raise SurpriseError("it is not in PyTorch's old format")
        reader = _Reader(file, any_name)
        saved = reader.load()
        for key in plain():
            reader.storages[key].read(file, path.stat().st_size)
    return saved


def attributes(value: Any) -> dict[str, Any]:
    if not (isinstance(value, Inert) and isinstance(value.state, dict)):
        raise SurpriseError(
            f"it holds {getattr(value, 'name', type(value).__name__)} for an object"
        )
    return value.state


def modules(module: Inert, prefix: str = "") -> Iterator[tuple[str, Inert]]:
    """It and all within it, each with the prefix of its keys."""
    yield prefix, module
    for name, child in attributes(module)["_modules"].items():
        if child is not None:
            yield from modules(child, f"{prefix}{name}.")


def state_dict(module: Inert) -> dict[str, torch.Tensor]:
    return {
        prefix + name: _tensor(value)
        for prefix, each in modules(module)
        for section in ("_parameters", "_buffers")
        for name, value in attributes(each)[section].items()
        if value is not None
    }


def _tensor(saved: Inert) -> torch.Tensor:
    if saved.name.lower().endswith("parameter"):
        return _tensor(saved.arguments[0])
    storage, offset, shape, strides = saved.arguments[:4]
    return torch.from_numpy(storage.values).as_strided(shape, strides, offset)


def number(value: Any) -> float:
    """A Python number, or a NumPy scalar or array of one."""
    if not isinstance(value, Inert):
        return float(value)
    if value.name.endswith("_frombuffer"):
        data, dtype = value.arguments[:2]
    elif value.name.endswith("scalar"):
        dtype, data = value.arguments
    else:
        _, _, dtype, _, data = value.state
    data = data.arguments[0] if isinstance(data, Inert) else data
    data = data.encode("latin1") if isinstance(data, str) else data
    byte_order, kind = dtype.state[1], dtype.arguments[0]
    return float(np.frombuffer(data, byte_order + kind).item())
