"""A search space: what is fixed, what is searched, and on which data. All of it is checked before Ray starts."""

from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from ruamel.yaml import YAML, YAMLError

from widtune.config import Config, Settings, suggestion
from widtune.data_prep.errors import WidtuneError

Values = dict[str, Any]
MOST_CHECKED = 3000


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Dimension(Settings):
    """A list of values, or a range. With `when`, it is searched only where other settings have those values."""

    values: Annotated[list[Any], Field(min_length=1)] | None = None
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    shares: list[PositiveInt] | None = None
    """Of the trials, for each value. For values that differ in cost, so that a search's time can be told."""
    when: dict[str, Annotated[list[Any], BeforeValidator(_listed)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.shares and len(self.shares) != len(self.values or ()):
            raise ValueError("should have as many shares as values")
        if self.values is not None and self.low is None and self.high is None:
            return self
        if self.values is not None or self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("should be a list of values, or a range with low below high")
        if self.log and self.low <= 0:
            raise ValueError("should have low above 0 where log is set")
        return self

    @property
    def corners(self) -> list[Any]:
        return self.values or [self.low, self.high]


class Rival(Settings):
    name: str
    top1: float
    deviation: float
    runs: PositiveInt


class Published(Settings):
    """A paper's figure, in percent, for the rows of a grid that have the settings `where`."""

    layout: str
    writers: PositiveInt
    top1: float
    top10: float | None = None
    where: Values = Field(default_factory=dict)
    rival: Rival | None = None


class Space(Settings):
    data: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    query: Literal["short", "page"] = "short"
    trials: PositiveInt = 8
    finalists: NonNegativeInt = 0
    training_seconds: PositiveFloat | None = None
    early_stopping: bool = True
    reuse_workers: bool = True
    fixed: Values = Field(default_factory=dict)
    search: dict[
        str,
        Annotated[
            Dimension,
            BeforeValidator(lambda value: value if isinstance(value, Mapping) else {"values": _listed(value)}),
        ],
    ] = Field(default_factory=dict)
    cells: list[Values] = Field(default_factory=list)
    seeds: Annotated[list[NonNegativeInt], BeforeValidator(_listed)] = Field(default_factory=list)
    grid: bool = False
    sweep: dict[Literal["query_patches"], Annotated[list[PositiveInt], BeforeValidator(_listed)]] = Field(
        default_factory=dict
    )
    repeats: PositiveInt = 1
    published: list[Published] = Field(default_factory=list)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        conditions = (dimension.when for dimension in self.search.values())
        for names in (self.fixed, self.search, *self.cells, *conditions, *(entry.where for entry in self.published)):
            Config.check_keys(names)
        for place, (name, dimension) in enumerate(self.search.items()):
            if later := set(dimension.when) & set(list(self.search)[place:]):
                raise ValueError(f"{name} depends on {later.pop()}, which must be listed before it.")
            if self.grid and not dimension.values:
                raise ValueError(f"A grid needs a list of values for {name}; got a range.")
            for other, wanted in dimension.when.items():
                for value in wanted:
                    Config.value_of(other, value)
        if not self.grid and (self.sweep or self.repeats > 1):
            raise ValueError("sweep and repeats score the test split, so they need grid: true.")
        for values in self.samples():
            self.config(values)
        return self

    @property
    def prunes(self) -> bool:
        """Grids are run whole, and so are the seeds of a config, which are ranked together."""
        return self.early_stopping and not self.grid and not self.seeds

    @property
    def follows_speed(self) -> bool:
        """Whether `training_seconds` sets the budget. A setting of its own comes first."""
        given = {name for part in (self.fixed, self.search) for name in part}
        return bool(self.training_seconds) and not {"megapixels", "epochs"} & given

    def config(self, values: Values) -> Config:
        return Config.parse({**self.fixed, **values})

    def expand(
        self, chosen: Values, options: Callable[[str, Dimension], list[Any]], start: int = 0
    ) -> Iterator[Values]:
        """Every way to give the searched settings that are not yet `chosen` one of their `options`."""
        for place, (name, dimension) in islice(enumerate(self.search.items()), start, None):
            if name not in chosen and self.applies(dimension, chosen):
                for value in options(name, dimension):
                    yield from self.expand({**chosen, name: Config.value_of(name, value)}, options, place + 1)
                return
        yield chosen

    def samples(self) -> Iterator[Values]:
        """Every config of the space, with ranges at their two ends, up to a limit."""
        for cell in [*self.cells, *([] if self.grid and self.cells else [{}])]:
            yield from islice(self.expand(cell, lambda _, dimension: dimension.corners), MOST_CHECKED)

    def grid_cells(self) -> list[Values]:
        return [
            values
            for cell in self.cells or [{}]
            for values in self.expand(cell, lambda _, dimension: dimension.corners)
        ]

    def applies(self, dimension: Dimension, chosen: Values) -> bool:
        given = {**self.fixed, **chosen}
        settings = Config.parse({"extractor": given.get("extractor", "compact")}).model_dump() | given
        return all(
            Config.value_of(name, settings[name]) in [Config.value_of(name, value) for value in values]
            for name, values in dimension.when.items()
        )

    def overridden(self, changes: Mapping[str, Any]) -> Space:
        """A value fixes a setting, a list or a range searches it, and a space's own keys are replaced."""
        fields = self.model_dump()
        for name, value in changes.items():
            if name in Space.model_fields:
                fields[name] = value
                continue
            if name not in Config.model_fields:
                raise WidtuneError(
                    f"Unknown setting {name!r}. {suggestion(name, [*Config.model_fields, *Space.model_fields])}"
                )
            fields["cells"] = [{key: old for key, old in cell.items() if key != name} for cell in fields["cells"]]
            if isinstance(value, Mapping):
                fields["search"][name] = value
            elif isinstance(value, list) and name != "descriptor":
                fields["search"][name] = {"values": value, "when": fields["search"].get(name, {}).get("when", {})}
            else:
                fields["search"].pop(name, None)
                fields["fixed"][name] = value
                if name == "query_patches":
                    fields["sweep"] = {}
        return Space.parse(fields)


def shipped_spaces() -> dict[str, Path]:
    folder = Path(str(resources.files("widtune.search_spaces")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_space(reference: str | Path, near: Path = Path()) -> Path:
    shipped = shipped_spaces()
    if (path := near / reference).is_file():
        return path.absolute()
    if str(reference) in shipped:
        return shipped[str(reference)]
    raise WidtuneError(
        f"{str(reference)!r} is neither a YAML file nor a shipped space. {suggestion(str(reference), shipped)}"
    )


def parse_yaml(text: str | bytes) -> Any:
    """YAML 1.2, in which `1e-4` is a number and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise WidtuneError(f"This is not valid YAML{f' at line {mark.line + 1}' if mark else ''}: {cause}.") from error


def load_space(path: Path, above: tuple[Path, ...] = ()) -> Space:
    try:
        fields = parse_yaml(path.read_bytes())
        if not isinstance(fields, dict):
            raise WidtuneError("A space is a mapping, with keys such as data, fixed and search.")
        # A section with every line commented out is an empty one.
        fields = {key: value for key, value in fields.items() if value is not None}
        if misplaced := next((key for key in fields if key in Config.model_fields), None):
            raise WidtuneError(f"{misplaced} is a setting of a trial: put it under fixed or search.")
        if "extends" not in fields:
            return Space.parse(fields)
        parent = find_space(str(fields.pop("extends")), path.parent)
        if parent.resolve() in (*above, path.resolve()):
            raise WidtuneError("A space cannot extend itself.")
        Space.check_keys(fields)
        return _extended(load_space(parent, (*above, path.resolve())), fields)
    except WidtuneError as error:
        raise WidtuneError(f"{path.name}: {error}") from error


def _extended(base: Space, fields: dict[str, Any]) -> Space:
    """`fixed` and `search` are merged setting by setting. Any other key replaces the base's."""
    fixed, search = fields.get("fixed", {}), fields.get("search", {})
    if not isinstance(fixed, dict) or not isinstance(search, dict):
        raise WidtuneError("fixed and search must each map settings to values.")
    old = base.model_dump()
    merged = {
        "fixed": old["fixed"] | fixed,
        "search": {name: value for name, value in old["search"].items() if name not in fixed} | search,
        "cells": fields.get(
            "cells", [{key: value for key, value in cell.items() if key not in fixed | search} for cell in base.cells]
        ),
    }
    return Space.parse(old | fields | merged)
