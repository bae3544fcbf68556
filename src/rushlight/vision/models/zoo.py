"""Published weights, and finding models and weights by name."""

from __future__ import annotations

import dataclasses
import enum
import fnmatch
import functools
import importlib.resources
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Protocol, TypeVar

from rushlight import Tensor, hub, nn
from rushlight.vision.transforms.presets import ImageClassification

__all__ = ["Weights", "WeightsEnum", "get_model", "get_model_builder", "get_model_weights", "get_weight", "list_models"]

Model = TypeVar("Model", bound=nn.Module, covariant=True)
State = dict[str, Tensor]

_CATEGORIES = importlib.resources.files(__package__).joinpath("imagenet.txt").read_text(encoding="utf-8").splitlines()
_builders: dict[str, tuple[Builder[nn.Module], type[WeightsEnum]]] = {}


@dataclasses.dataclass(eq=False)
class Weights:
    """Where a checkpoint is, what makes its `transforms()`, facts about it, and the model's options that suit it."""

    url: str
    transforms: Callable[..., nn.Module]
    meta: dict[str, Any]
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


def imagenet(name: str, resize: int = 256, crop: int = 224, interpolation: str = "bilinear", **options: Any) -> Weights:
    """Weights for ImageNet's 1,000 classes, published by the PyTorch project."""
    transforms = functools.partial(ImageClassification, crop_size=crop, resize_size=resize, interpolation=interpolation)
    return Weights(f"https://download.pytorch.org/models/{name}.pth", transforms, {"categories": _CATEGORIES}, options)


class WeightsEnum(enum.Enum):
    """The checkpoints of one model. `DEFAULT` is the most accurate of the usual ones."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return getattr, (type(self), self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    @classmethod
    def verify(cls, obj: Any) -> Any:
        """The member that `obj` is or names, or None for None."""
        member = cls.__members__.get(obj.removeprefix(f"{cls.__name__}.")) if isinstance(obj, str) else obj
        if obj is not None and not isinstance(member, cls):
            error = KeyError if isinstance(obj, str) else TypeError
            raise error(f"weights must be one of {cls.__name__}'s {', '.join(cls.__members__)}, not {obj!r}")
        return member

    def get_state_dict(self, *args: Any, **kwargs: Any) -> State:
        """The checkpoint, through `hub.load_state_dict_from_url`, which takes the arguments."""
        return hub.load_state_dict_from_url(self.url, *args, **kwargs)

    @property
    def url(self) -> str:
        return self.value.url

    @property
    def transforms(self) -> Callable[..., nn.Module]:
        return self.value.transforms

    @property
    def meta(self) -> dict[str, Any]:
        return self.value.meta


class Builder(Protocol[Model]):
    """Makes a model, with random weights or with those that `weights` names. Its class takes the other options."""

    def __call__(
        self,
        pretrained: Any = False,
        progress: bool = True,
        *,
        weights: WeightsEnum | str | None = None,
        **options: Any,
    ) -> Model: ...


def builder(
    choices: type[WeightsEnum], adapt: Callable[[State, Any], State] | None = None
) -> Callable[[Callable[..., Model]], Builder[Model]]:
    """Register a model, and give its function the `weights` argument. `adapt(state, model)` fits a checkpoint to it."""

    def register(make: Callable[..., Model]) -> Builder[Model]:
        def build(
            pretrained: Any = False, progress: bool = True, *, weights: WeightsEnum | str | None = None, **options: Any
        ) -> Model:
            if pretrained and weights is not None:
                raise ValueError(f"{make.__name__}(): give weights or pretrained, not both")
            if pretrained:  # programs also pass weights in this place
                weights = pretrained if isinstance(pretrained, (str, WeightsEnum)) else "IMAGENET1K_V1"
            if (chosen := choices.verify(weights)) is None:
                return make(**options)
            classes = len(chosen.meta["categories"])
            if options.get("num_classes", classes) != classes:
                raise ValueError(f"{make.__name__}(): {chosen!r} has {classes} classes, not {options['num_classes']}")
            model = make(**chosen.value.options | options)
            state = chosen.get_state_dict(progress=progress, check_hash=True)
            model.load_state_dict(adapt(state, model) if adapt else state)
            return model

        functools.update_wrapper(build, make, ("__module__", "__name__", "__qualname__", "__doc__"))
        del vars(build)["__wrapped__"]  # so that `inspect.signature` shows `weights`
        _builders[make.__name__] = build, choices
        return build

    return register


def _registered(name: str) -> tuple[Builder[nn.Module], type[WeightsEnum]]:
    if name.lower() not in _builders:
        raise ValueError(f"Unknown model {name}: list_models() gives the names")
    return _builders[name.lower()]


def get_model_builder(name: str) -> Builder[nn.Module]:
    """The function that makes the model of this name."""
    return _registered(name)[0]


def get_model(name: str, **config: Any) -> nn.Module:
    """The model of this name."""
    return get_model_builder(name)(**config)


def get_model_weights(name: str | Callable[..., Any]) -> type[WeightsEnum]:
    """The checkpoints of a model, given its name or its function."""
    return _registered(name if isinstance(name, str) else name.__name__)[1]


def get_weight(name: str) -> WeightsEnum:
    """The checkpoint of a full name, such as "ResNet50_Weights.IMAGENET1K_V2"."""
    for _, choices in _builders.values():
        if name.startswith(f"{choices.__name__}."):
            return choices.verify(name)
    raise ValueError(f"get_weight(): no model has weights named {name!r}")


def list_models(
    module: ModuleType | None = None, include: Iterable[str] | None = None, exclude: Iterable[str] | None = None
) -> list[str]:
    """The models' names: those within `module` that match a wildcard pattern of `include` and none of `exclude`."""

    def matches(name: str, patterns: Iterable[str]) -> bool:
        return any(fnmatch.fnmatch(name, each) for each in ([patterns] if isinstance(patterns, str) else patterns))

    return sorted(
        name
        for name, (build, _) in _builders.items()
        if build.__module__.startswith(module.__name__ if module else "")
        and matches(name, include or "*")
        and not matches(name, exclude or ())
    )
