"""`base` with no training: galleries of every size, strangers from another source, and pairs.

Every figure comes through the calls that `identify --known` and `verify` make. A page is read once at each scale.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, combinations
from pathlib import Path

import numpy as np
from measuring import Rows, arabic_rows, read_manifest

from widtune.api.known import SIZE_WRITERS
from widtune.api.session import opened
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.grids import evenly
from widtune.data_prep.images import find_images, pictures
from widtune.data_prep.pictures import Picture
from widtune.evaluation.metrics import cllr, equal_error_rate, rate
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.identifier import Identifier, known_as
from widtune.recognition.reading import read_hands
from widtune.recognition.threads import in_threads
from widtune.recognition.verification import Specimen, log_ratio

SIZES = (1, 2, 3, 5, 10, 30, 100)
RATES = (0.01, 0.05, 0.2)
LEAST_DRAWS = 20
NO_LAYOUT = ("none",)
STRANGERS = 600
"""Queries, for each size of gallery."""


@dataclass(frozen=True, eq=False)
class Page:
    writer: str
    name: str
    specimen: Specimen


@cache
def base() -> Identifier:
    with opened(None) as session:
        return session.model("base", needs_writers=False).identifier


def page_of(picture: Picture, writer: str, name: str = "", zones: tuple[str, ...] = ()) -> Page | None:
    """None where no handwriting is found."""
    try:
        query = read_hands(base().reading(zones), picture, glancing=False)[0].query
    except WidtuneError as error:
        print(f"  {name}: {error}")
        return None
    return Page(writer, name, Specimen(base(), query))


@cache
def _page(image: str, writer: str, zones: tuple[str, ...]) -> Page | None:
    return page_of(next(pictures(Path(image))), writer, Path(image).name, zones)


def pages(rows: Rows, zones: tuple[str, ...] = ()) -> list[Page]:
    return list(filter(None, in_threads(lambda row: _page(row["image"], row["writer"], zones), rows)))


def folder_rows(folder: Path, writers: Iterable[str] | None = None) -> Rows:
    images = find_images([folder] if writers is None else [folder / writer for writer in writers])
    return [{"image": str(image), "writer": f"{folder.name}/{image.parent.name}"} for image in images]


def knowing(known: Sequence[Page]) -> Identifier:
    measured = (known[place] for place in evenly(len(known), SIZE_WRITERS))
    model = base().emptied([page.specimen.query.scanned_size for page in measured])
    return with_pages(model, known)


def with_pages(model: Identifier, known: Sequence[Page]) -> Identifier:
    rows = in_threads(
        lambda page: known_as(Entry(page.writer, "", "", "", "enrolled"), page.specimen.as_query(model)), known
    )
    return replace(model, gallery=Gallery.joined([model.parts()[1], *rows]))


def names(model: Identifier, page: Page, rates: Sequence[float]) -> list[str | None]:
    return [model.answer(model.judge(page.specimen.as_query(model), one), 1)["writer"] for one in rates]


def errors(label: str, known: Sequence[Page], queries: Sequence[Page]) -> None:
    model = knowing(known)
    found = list(in_threads(lambda page: names(model, page, (1, 0.05)), queries))
    right, named = (
        np.array([one[at] == page.writer for one, page in zip(found, queries, strict=True)]) for at in (0, 1)
    )
    low, high = rate(right, [page.writer for page in queries])[1]
    print(
        f"{label}: {(~right).sum()} errors in {len(queries)} (top-1 {low:.1%} to {high:.1%}); "
        f"{named.mean():.1%} named rightly, {sum(bool(one[1]) for one in found) - named.sum()} wrongly",
        flush=True,
    )


def _outcomes(case: Sequence[Sequence[Page]]) -> tuple[list[bool], list[bool], list[list[bool]]]:
    """Whether each known writer's query is named rightly, and wrongly; and each stranger's named, at each rate."""
    known, queries, strangers = case
    model = knowing(known)
    found = [(names(model, page, [0.05])[0], page.writer) for page in queries]
    return (
        [name == writer for name, writer in found],
        [name not in (None, writer) for name, writer in found],
        [[name is not None for name in names(model, page, RATES)] for page in strangers],
    )


def by_size(label: str, known: Sequence[Page], queries: Sequence[Page]) -> None:
    """At least 20 draws of each size, and enough of them to take in every writer who has a query."""
    print(f"{label}: writers, named rightly, named wrongly, strangers named at {RATES}")
    rng, asked = np.random.default_rng(0), {page.writer for page in queries}
    for size in (size for size in SIZES if size < len(asked) or size < len(known) / 2):
        draws = max(LEAST_DRAWS, math.ceil(len(asked) / size))
        cases = []
        turns = [page for _ in range(draws) for page in rng.permutation([p for p in known if p.writer in asked])]
        for draw in range(draws):
            chosen = {page.writer: page for page in turns[draw * size :][: min(size, len(asked) // 2)]}
            for page in rng.permutation(known):
                chosen |= {page.writer: page} if len(chosen) < size else {}
            unknown = rng.permutation([page for page in queries if page.writer not in chosen])[: STRANGERS // draws]
            cases.append((list(chosen.values()), [page for page in queries if page.writer in chosen], unknown))
        right, wrong, strangers = (list(chain(*kind)) for kind in zip(*in_threads(_outcomes, cases), strict=True))
        shares = "  ".join(f"{share:5.1%}" for share in np.mean(strangers, axis=0))
        print(f"  {size:4}  {np.mean(right):6.1%}  {np.mean(wrong):5.1%}  {shares}", flush=True)


def pairs(label: str, chosen: Iterable[tuple[Page, Page]], most: int = 1500) -> None:
    kinds: dict[bool, list[tuple[Page, Page]]] = {True: [], False: []}
    for one, other in chosen:
        kinds[one.writer == other.writer].append((one, other))

    def weighed(some: list[tuple[Page, Page]]) -> np.ndarray:
        drawn = (some[at] for at in np.random.default_rng(0).permutation(len(some))[:most])
        return np.array(list(in_threads(lambda pair: log_ratio(*(page.specimen for page in pair)), drawn)))

    genuine, impostor = map(weighed, kinds.values())
    bound = base().calibrator.most_odds
    cost = cllr(genuine.clip(-bound, bound), impostor.clip(-bound, bound))
    print(
        f"{label}: {len(genuine)} same and {len(impostor)} different pairs; equal error rate "
        f"{equal_error_rate(genuine, impostor):.2%}; Cllr {cost:.3f}; "
        f"ratio over 10 for {np.mean(genuine > math.log(10)):.1%} and {np.mean(impostor > math.log(10)):.2%}",
        flush=True,
    )


def lone_page(label: str, others: Identifier, collection: Sequence[Page]) -> None:
    """Each writer's first page in turn is the only one of its kind in a gallery. The other writers are strangers."""
    firsts, rng, shares = {page.writer: page for page in reversed(collection)}, np.random.default_rng(0), []
    for size in (1, 3, 30, len(others.writers)):
        named = []
        for page in rng.permutation(list(firsts.values()))[:LEAST_DRAWS]:
            model = with_pages(others.among(rng.permutation(others.writers)[:size].tolist()), [page])
            unknown = rng.permutation([one for one in collection if one.writer != page.writer])[:30]
            named += [name is not None for (name,) in in_threads(partial(names, model, rates=[0.05]), unknown)]
        shares.append(f"beside {size}, {np.mean(named):.1%}")
    print(f"{label}: of {len(named)} strangers named, {'; '.join(shares)}", flush=True)


def iam(data: Path) -> tuple[list[Page], dict[str, list[Page]]]:
    manifests = {kind: data / "iam287" / f"{kind}.csv" for kind in ("pages", "short")}
    known = pages(read_manifest(manifests["pages"], "train"))
    return known, {kind: pages(read_manifest(path, "test")) for kind, path in manifests.items()}


def sizes(data: Path, _: Path) -> None:
    known, queries = iam(data)
    arabic = pages(arabic_rows(data))
    for label, gallery, asked in (
        *((f"iam287 {kind}", known, asked) for kind, asked in queries.items()),
        ("arabic", arabic[::2], arabic[1::2]),
    ):
        errors(label, gallery, asked)
        by_size(label, gallery, asked)
        pairs(label, ((one, other) for one in gallery for other in asked))


def sources(data: Path, _: Path) -> None:
    """Of `copiste`, only writers who were not trained on are at hand, and those calibrated the model."""
    others, trained = knowing(iam(data)[0]), base().cohort.members
    wills = pages(read_manifest(data / "open" / "wills.csv"), NO_LAYOUT)
    copiste = [row for row in folder_rows(data / "open" / "copiste") if row["writer"] not in trained]
    for label, collection in (
        ("wills", wills),
        ("medieval", pages(folder_rows(data / "open" / "medieval")[::4], NO_LAYOUT)),
        ("copiste", pages(copiste[:30], NO_LAYOUT)),
        ("csafe", pages(folder_rows(data / "csafe"))),
        ("arabic", pages(arabic_rows(data)[:120])),
    ):
        lone_page(f"One page of {label} among writers of iam287", others, collection)
    pairs("wills", combinations(wills, 2))


def sittings(data: Path, _: Path) -> None:
    both = pages(folder_rows(data / "open" / "csafe", ["w0001", "w0002"]))
    apart = ((one, other) for one, other in combinations(both, 2) if one.name[6:9] != other.name[6:9])
    pairs("w0001 and w0002 across sittings", apart)
