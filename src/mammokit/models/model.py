"""A model and its folder: safetensors weights and `model.json`. Nothing in it is ever run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import safetensors.torch
import torch
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from mammokit import __version__
from mammokit.cohort.samples import Inputs
from mammokit.core import registry
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import fingerprint, hash_bytes
from mammokit.core.mapped import page_out
from mammokit.core.output import read_description, write_json
from mammokit.core.settings import Settings
from mammokit.core.vocabulary import VOLUME
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.models.backbones import check_weights
from mammokit.models.network import Network, NetworkSettings
from mammokit.models.registration.mammoregnet import MammoRegNet
from mammokit.models.task import Calibration, Task

FORMAT_VERSION = 1
BUILT_IN = Path(__file__).parent / "built_in"
WEIGHTS = "weights.safetensors"
MOST_MEMBERS = 32
NETWORKS = "mammokit.models.networks"


def _by_name(package: str, what: str) -> BeforeValidator:
    def parse(value: Any) -> Any:
        values = {"name": value} if isinstance(value, str) else value
        if not isinstance(values, Mapping):
            return value
        return registry.find(package, str(values.get("name")), what).Settings.model_validate(values)

    return BeforeValidator(parse)


class _Undrawn(torch.overrides.TorchFunctionMode):
    """On the meta device, drawing normal weights imports PyTorch's compiler: over a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") == "normal_":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


class Blueprint(Settings):
    """All that it takes to build a model and feed it."""

    task: Annotated[SerializeAsAny[Task], _by_name("mammokit.models.tasks", "task")]
    architecture: Annotated[SerializeAsAny[NetworkSettings], _by_name(NETWORKS, "architecture")]
    inputs: Inputs = Inputs()
    preprocessing: Preprocessing

    @model_validator(mode="after")
    def _fits(self) -> Self:
        self.architecture.check_inputs(self.inputs)
        if (self.task.name == "registration") != (self.architecture.name == "mammoregnet"):
            raise ValueError("the task registration and the architecture mammoregnet go together")
        return self

    def outline(self) -> Network:
        """The network with shapes and no values, so an absurd one is refused at no cost."""
        with torch.device("meta"), _Undrawn():
            network = self._build(for_training=False)
        check_weights(network, self.architecture.name)
        return network

    def build(self, *, for_training: bool) -> Network:
        self.outline()
        return self._build(for_training=for_training)

    def _build(self, *, for_training: bool) -> Network:
        size, outputs = self.preprocessing.size, self.task.outputs
        return self.architecture.build(size, outputs, for_training=for_training)


class Provenance(Settings):
    """What a model or its ancestors learned from. It never holds a patient id."""

    data: Literal["phantom", "real"] = "real"
    kinds: tuple[str, ...] = ()
    boxes: bool = False  # whether it was shown where findings are
    image_hashes: tuple[str, ...] = ()

    def __or__(self, other: "Provenance") -> "Provenance":
        return Provenance(
            data="phantom" if "phantom" in (self.data, other.data) else "real",
            kinds=tuple(sorted({*self.kinds, *other.kinds})),
            boxes=self.boxes or other.boxes,
            image_hashes=tuple(sorted({*self.image_hashes, *other.image_hashes})),
        )


class Description(Blueprint):
    format_version: int = FORMAT_VERSION
    mammokit: str = __version__
    needs_adaptation: bool = False  # Until then it gives a score only.
    members: int = Field(1, ge=1, le=MOST_MEMBERS)
    precision: Literal["float32", "bfloat16"] = "float32"  # of the features that it learned from
    calibration: Calibration = ()
    validation: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    recipe: dict[str, Any]
    trained_on: Provenance

    @property
    def trusted_calibration(self) -> Calibration | None:
        return None if self.needs_adaptation else self.calibration


@dataclass(frozen=True)
class Model:
    """One network, or an ensemble whose answers are averaged."""

    description: Description
    members: tuple[Network, ...]

    @property
    def network(self) -> Network:
        if len(self.members) > 1:
            raise MammokitError("This needs a model of one network, and not an ensemble of folds.")
        return self.members[0]

    @property
    def registration(self) -> MammoRegNet:
        """Its own, or the one that it was given."""
        found = getattr(self.members[0], "registration", None)
        if found is None:
            raise MammokitError("That model does not align images. Train one: recipe mammoregnet.")
        return found

    def described(self, **changes: object) -> "Model":
        return Model(self.description.model_copy(update=changes), self.members)

    def for_known_kinds(self) -> "Model":
        """Volumes only if it has learned from volumes, and 2D images only if from 2D images."""
        seen = {kind == VOLUME for kind in self.description.trained_on.kinds}
        asked = self.description.inputs.kinds
        kinds = [kind for kind in asked if not seen or (kind == VOLUME) in seen]
        if not kinds:
            raise MammokitError(
                f"The model has learned only from {', '.join(self.description.trained_on.kinds)} "
                f"images, so it has no answer for {', '.join(asked)}. Train or adapt one on those."
            )
        return self.for_kinds(kinds)

    def for_kinds(self, kinds: Sequence[str]) -> "Model":
        """The model taking these kinds of image in place of its own, if any are given."""
        if not kinds:
            return self
        return self.described(inputs=self.description.inputs.override({"kinds": kinds}))

    def save(self, folder: Path) -> None:
        """Later members keep only the tensors in which they differ from the first."""
        first, *others = map(_tensors, self.members)
        tensors = first | {
            f"{number}/{name}": tensor
            for number, member in enumerate(others, start=1)
            for name, tensor in member.items()
            if not torch.equal(tensor, first[name])
        }
        smallest = {name: _smallest(tensor) for name, tensor in tensors.items()}
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(smallest))
        write_json(folder / "model.json", self.description.model_dump(mode="json"))


def fingerprint_of(module: torch.nn.Module) -> str:
    """Of its layers and their weights."""
    tensors = {}
    for name, tensor in module.state_dict().items():
        tensors[name] = hash_bytes(
            tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data
        )
        page_out()
    return fingerprint(repr(module), tensors)


def _tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    plain = torch.contiguous_format
    return {name: t.cpu().clone(memory_format=plain) for name, t in module.state_dict().items()}


def _smallest(tensor: torch.Tensor) -> torch.Tensor:
    """Half precision, where that loses nothing."""
    lossless = tensor.dtype == torch.float32 and torch.equal(tensor.half().float(), tensor)
    return tensor.half() if lossless else tensor


def is_model(source: str | Path) -> bool:
    """Rather than a recipe."""
    return any((root / source / "model.json").is_file() for root in (Path(), BUILT_IN))


def load_model(source: str | Path | Model) -> Model:
    """A model folder, or a built-in model by name."""
    if isinstance(source, Model):
        return source
    built_in = sorted(path.parent.name for path in BUILT_IN.glob("*/model.json"))
    folder = Path(source)
    if str(source) in built_in and not (folder / "model.json").exists():
        folder = BUILT_IN / source
    remedy = (
        f"Give a folder from `mammokit train` or `adapt`, or a built-in: {', '.join(built_in)}."
    )
    values = read_description(folder, "model", FORMAT_VERSION, remedy)
    description = Description.parse(values, str(folder / "model.json"))
    shapes = {name: each.shape for name, each in description.outline().state_dict().items()}
    try:
        tensors = safetensors.torch.load_file(folder / WEIGHTS)
        first = {name: tensor for name, tensor in tensors.items() if "/" not in name}
        if shapes != {name: tensor.shape for name, tensor in first.items()}:
            raise RuntimeError  # Before a small file can have a large network allocated.
        members = tuple(
            description._build(for_training=False).eval() for _ in range(description.members)
        )
        for number, member in enumerate(members):
            member.load_state_dict({n: tensors.get(f"{number}/{n}", t) for n, t in first.items()})
    except (OSError, RuntimeError, safetensors.SafetensorError):
        raise MammokitError(
            f"{folder / WEIGHTS} is missing, damaged or another model's. Copy the folder again."
        ) from None
    return Model(description, members)
