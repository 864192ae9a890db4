"""One page's answer as a report that a person can check by eye."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from PIL import Image

from widtune.data_prep.grids import enlarge, evenly, pool
from widtune.data_prep.painting import marked
from widtune.data_prep.pictures import Picture
from widtune.recognition.hands import Hand
from widtune.recognition.identifier import Answer, Identifier
from widtune.recognition.matching import credit_map, most_alike, passages_of
from widtune.recognition.pages import Page
from widtune.recognition.query import Query
from widtune.recognition.verification import STRENGTHS, Case
from widtune.reports.templates import render

CANDIDATES = 3
PAIRS = 3
MOST_PASSAGES = 40
FULL_COLOUR = 0.6
"""About the similarity of two pages by one hand."""
FOR, AGAINST = np.array([235, 110, 20]), np.array([40, 110, 220])


def explanation(
    identifier: Identifier,
    scan: Picture,
    hand: Hand,
    references: Callable[[Sequence[str]], Mapping[str, list[Query]]],
    case: Case | None,
    **facts: Any,
) -> tuple[str, Answer]:
    """The HTML, and the answer that it explains. `references` gives the known pages of some writers."""
    verdict = identifier.judge(query := hand.query)
    page = identifier.page_as_judged(query, verdict)
    answer = identifier.answer(verdict, CANDIDATES)
    known = references([candidate["writer"] for candidate in answer["candidates"]])
    embedder, gallery = identifier.parts()
    ours, embed = _some(passages_of(page)), embedder.vectors
    embedded, candidates = embed(ours), []
    for candidate in answer["candidates"]:
        pages = (identifier.page_as_judged(own, verdict) for own in known.get(candidate["writer"], []))
        theirs = _some([passage for own in pages for passage in passages_of(own)])
        pairs = [
            (255 - ours[row].pixels, 255 - theirs[column].pixels, similarity)
            for row, column, similarity in most_alike(embedded @ embed(theirs).T, PAIRS)
        ]
        candidates.append({**candidate, "pairs": pairs})
    template = (gallery.second if verdict.resized else gallery).template(answer["candidates"][0]["writer"])
    heat = heat_map(page, credit_map(embedder, page, template))
    facts |= {"found": marked(scan, hand.picture, (1000, 1000)), "hands": hand.picture.hands}
    facts |= {"case": case, "scale": STRENGTHS}
    facts |= {"copies": [suspect["writer"] for suspect in case["suspects"] if suspect.get("copy")] if case else []}
    html = render("explanation.html", answer=answer, candidates=candidates, heat=heat, model=identifier, **facts)
    return html, answer


def heat_map(page: Page, credits: np.ndarray) -> np.ndarray:
    """On one scale for all pages: the similarity that the page would have if all of it were like each place."""
    cell = max(1, round(page.letter / 5))
    credit, ink = (
        scipy.ndimage.gaussian_filter(pool(values, cell, np.add), page.letter / cell)
        for values in (credits, page.mask / np.float32(page.mask.sum()))
    )
    usual = ink[pool(page.mask, cell, np.logical_or)].mean()
    strength = (credit / (ink + 0.1 * usual) / FULL_COLOUR).clip(-1, 1)[..., None]
    paper = (255 + 0.8 * np.abs(strength) * (np.where(strength > 0, FOR, AGAINST) - 255)).astype(np.uint8)
    shown = Image.fromarray(enlarge(paper, cell, page.pixels.shape))
    shown.paste(0, mask=Image.fromarray(page.pixels))
    return np.asarray(shown)


def _some(passages: list[Page]) -> list[Page]:
    return [passages[place] for place in evenly(len(passages), MOST_PASSAGES)]
