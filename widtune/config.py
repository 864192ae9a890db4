"""The typed settings of one trial. docs/search-spaces.md explains each."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from widtune.data_prep.errors import WidtuneError

STRIDES = {"compact": 4, "subregion": 16, "character": 8, "resnet18": 32}
"""The built-in extractors, and the pixels between two cells of their output."""

Share = Annotated[float, Field(ge=0, lt=1)]


def suggestion(word: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


@contextmanager
def _explained(*where: str) -> Iterator[None]:
    """Errors that name the setting, what is allowed and what came."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(str(part) for part in (*where, *first["loc"]) if re.fullmatch(r"\w+", str(part)))
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        raise WidtuneError(f"{name}: {message}; got {first['input']!r}." if name else message) from None


@cache
def _adapter(settings: type[BaseModel], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(settings.model_fields[name].rebuild_annotation())


class Settings(BaseModel):
    """Frozen, and strict about keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def check_keys(cls, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in cls.model_fields:
                raise WidtuneError(f"Unknown setting {key!r}. {suggestion(str(key), cls.model_fields)}")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            cls.check_keys(values)
        return values

    @classmethod
    def parse(cls, values: Any) -> Self:
        with _explained():
            return cls.model_validate(values)

    @classmethod
    def value_of(cls, name: str, value: Any) -> Any:
        """One setting's value, checked on its own, as plain JSON."""
        with _explained(name):
            adapter = _adapter(cls, name)
            return adapter.dump_python(adapter.validate_python(value), mode="json")


class Block(Settings):
    """One part of a page's embedding."""

    branch: Literal["net", "gradients", "base"] = "net"
    """The trial's own net, fixed filters, or the net of `base` as it was shipped."""
    refit: bool = True
    """False for the `base` branch with base's own codebook and metric."""
    layer: str | None = None
    """The layer of the net that gives the local features. By default, its output."""
    scale: PositiveFloat = 1.0
    encoding: Literal["vlad", "pooled"] = "vlad"
    centres: PositiveInt = 64
    dimensions: PositiveInt = 48
    """Of VLAD: each local feature is reduced to these, and pooled about that many centres."""
    weight: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _has_encoder(self) -> Self:
        if not self.refit and self.branch != "base":
            raise ValueError(f"only the base branch comes with a codebook and a metric; got {self.branch!r}.")
        return self


GRADIENT_BLOCKS = (Block(branch="gradients", scale=1.25), Block(branch="gradients", scale=0.65))
BASE_BLOCK = Block(branch="base", refit=False, layer="deep", centres=96, dimensions=64)
TRAINING_SETTINGS = {
    *("patch_count", "tuple_size", "sampling", "ink_window", "augment", "aggregator", "k", "head_norm", "megapixels"),
    *("batch_size", "accumulate", "optimizer", "learning_rate", "schedule", "weight_decay", "label_smoothing"),
}
"""Those that change nothing where no net is trained."""
ADAPTING_SETTINGS = {"refit", "refit_scale", "second_scale", "base_weight", "gradients_weight"}


class Config(Settings):
    """Symbols in comments are those of Nguyen et al. (2019)."""

    # Which data
    subset: str | None = None
    writers: Annotated[int, Field(ge=2)] | None = None  # N_writers
    seed: NonNegativeInt = 0

    # Pages
    binarize: Literal["clean", "otsu", "none"] = "clean"
    writing_size: PositiveFloat | None = 20.0
    scale: PositiveFloat = 1.0
    normalize: bool = False
    text_padding: bool = False

    # Patches and tuples
    patch_size: Annotated[int, Field(ge=16)] = 32  # k_sub_img
    whole_page: bool = False
    patch_count: PositiveInt = 1000  # N_sub_img, or N_character_img
    tuple_size: PositiveInt = 4  # n
    sampling: Literal["ink", "uniform"] = "ink"
    ink_window: PositiveInt = 8
    augment: bool = True

    # Network
    extractor: str = "compact"
    weights: str | None = "base"
    aggregator: Literal["average", "max", "akma"] = "average"
    k: PositiveInt = 20  # K
    head_norm: bool = True

    # Adapting base
    refit: Literal["none", "codebook", "net"] = "net"
    refit_scale: PositiveFloat = 1.0
    second_scale: PositiveFloat | None = None
    base_weight: NonNegativeFloat = 1.0
    gradients_weight: NonNegativeFloat = 0.0

    # Training
    megapixels: NonNegativeFloat = 450.0
    epochs: PositiveInt | None = None
    reshuffles: PositiveInt = 1  # p
    patience: PositiveInt | None = None
    batch_size: PositiveInt = 64
    accumulate: PositiveInt = 1
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 4e-3
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: NonNegativeFloat = 0.05
    label_smoothing: Share = 0.1
    clip_norm: PositiveFloat | None = None
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"

    # Decision
    decision: Literal["gallery", "mean", "vote"] = "gallery"
    descriptor: Annotated[tuple[Block, ...], Field(min_length=1)] | None = None
    quantize: bool = False
    query_patches: PositiveInt = 100
    strangers: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    stranger_rate: Annotated[float, Field(gt=0, le=1)] = 0.05
    calibration: Literal["adapted", "anew"] = "adapted"

    @model_validator(mode="before")
    @classmethod
    def _own_start(cls, values: Any) -> Any:
        """Only `compact` can start from base."""
        other = isinstance(values, Mapping) and values.get("extractor", "compact") != "compact"
        return {"weights": None, **values} if other else values

    @field_validator("extractor")
    @classmethod
    def _known_extractor(cls, name: str) -> str:
        if name not in STRIDES and not re.fullmatch(r"[\w.]+:\w+", name):
            raise ValueError(f"should be one of {', '.join(STRIDES)}, or module:function")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.weights and self.extractor != ("compact" if self.weights == "base" else "resnet18"):
            raise ValueError(
                "weights is base for the compact extractor, or imagenet or a file for resnet18; "
                f"got {self.weights!r} for {self.extractor!r}."
            )
        if self.batch_size % self.accumulate:
            raise ValueError(f"accumulate must divide batch_size ({self.batch_size}); got {self.accumulate}.")
        if self.head_norm and self.batch_size // self.accumulate < 2:
            raise ValueError("head_norm needs at least 2 tuples a step: raise batch_size, or turn it off.")
        if self.whole_page and (self.tuple_size > 1 or self.extractor == "character"):
            raise ValueError("whole_page needs tuple_size 1, and an extractor other than character.")
        if self.patience and not self.epochs:
            raise ValueError("patience counts epochs: set epochs too.")
        return self

    @property
    def adapts_base(self) -> bool:
        return self.weights == "base" and self.decision == "gallery" and not self.descriptor

    @property
    def trains(self) -> bool:
        return self.decision != "gallery" or any(block.branch == "net" for block in self.blocks)

    @property
    def blocks(self) -> tuple[Block, ...]:
        if not self.adapts_base:
            own = Block(layer="deep" if self.extractor == "compact" else None, weight=1.5)
            return self.descriptor or (*GRADIENT_BLOCKS, own)
        kept = self.base_weight if self.refit != "none" else 1.0
        refitted = {"branch": "net" if self.refit == "net" else "base", "refit": True, "scale": self.refit_scale}
        blocks = [
            BASE_BLOCK.model_copy(update={"weight": kept}),
            BASE_BLOCK.model_copy(update={"weight": (kept or 1) * bool(self.second_scale), "scale": self.second_scale}),
            BASE_BLOCK.model_copy(update={"weight": float(self.refit != "none"), **refitted}),
            Block(branch="gradients").model_copy(update={"weight": self.gradients_weight}),
        ]
        return tuple(block for block in blocks if block.weight)

    @property
    def own_module(self) -> str | None:
        """The module of a user's own extractor."""
        return None if self.extractor in STRIDES else self.extractor.partition(":")[0]

    @property
    def unused(self) -> set[str]:
        """The settings that change nothing, given the others."""
        unused = set() if self.aggregator == "akma" else {"k"}
        if not self.adapts_base:
            unused |= ADAPTING_SETTINGS
        elif self.refit == "none":
            unused |= {"refit_scale", "base_weight"}
        return unused if self.trains else unused | TRAINING_SETTINGS

    def changed(self, **changes: Any) -> Config:
        return Config.parse({**self.model_dump(), **changes})

    def canonical(self) -> Config:
        """The simplest config that trains the same model, so that a search can skip duplicates."""
        return Config.parse(self.model_dump(exclude=self.unused))._simplest_aggregator()

    def _simplest_aggregator(self) -> Config:
        aggregator = self.aggregator
        if self.extractor in STRIDES and not self.whole_page:
            side = 1 if self.extractor == "character" else -(-self.patch_size // STRIDES[self.extractor])
            values = self.tuple_size * side**2
            taken = {"average": values, "max": 1, "akma": self.k}[aggregator]
            aggregator = "average" if taken >= values else "max" if taken == 1 else "akma"
        return self.changed(aggregator=aggregator, k=self.k if aggregator == "akma" else 1)
