"""Train base's text finder: python examples/build_finder.py OPEN_DATA FONTS

FONTS holds the folders `print` and `script`. The model's card, widtune/pretrained/README.md, lists their fonts.
Run examples/build_base.py afterwards, since it prepares its pages with this finder.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from build_base import BENCHMARK_WRITERS
from rich.progress import track

from widtune.data_prep.images import find_images
from widtune.models.segmentation import build_segmenter
from widtune.pretrained import BASE_FILE, base_model
from widtune.recognition.storage import export_identifier
from widtune.training.finder.composer import Composer
from widtune.training.finder.fitting import fit_segmenter
from widtune.training.finder.specimens import Specimens
from widtune.training.nets import exported_finder

FORMS_APART = 6
"""One in so many pages of `copiste` is used. They are all on one form, and would outnumber the wills."""


def pages_by_writer(source: Path) -> list[list[Path]]:
    kept_out = BENCHMARK_WRITERS.get(source.name, "").split()
    return [find_images([writer]) for writer in sorted(source.glob("*/")) if writer.name not in kept_out]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("fonts", type=Path)
    parser.add_argument("--steps", type=int, default=13_300)
    parser.add_argument("--out", type=Path, default=BASE_FILE)
    arguments = parser.parse_args()
    wills, forms = (
        [page for own in pages_by_writer(arguments.data / name) for page in own] for name in ("wills", "copiste")
    )
    bare = [own[0] for own in pages_by_writer(arguments.data / "csafe")]
    fonts = (sorted((arguments.fonts / kind).iterdir()) for kind in ("script", "print"))
    composer, net = Composer(Specimens.gather(wills + forms[::FORMS_APART], bare, *fonts)), build_segmenter()
    losses = list(track(fit_segmenter(net, composer, arguments.steps), "Training", arguments.steps))
    export_identifier(
        replace(base_model(), finder=exported_finder(net, (composer.batch(step)[0] for step in range(4)))),
        arguments.out,
    )
    print(f"Wrote {arguments.out}. The last loss was {losses[-1]:.3f}.")
