"""A model in format 1 or 2, as one in today's: python -m widtune.training.migration OLD NEW

It keeps its net, encoders and gallery, and so its scores. The net is converted to ONNX, and a calibrator is fitted on
the embeddings that it stored. This is a program so that the command which meets such a model need not load Keras.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from widtune.data_prep.errors import WidtuneError
from widtune.pretrained import base_model
from widtune.recognition.calibrator import cohort_score
from widtune.recognition.embedder import Embedder, Encoder
from widtune.recognition.gallery import Entry, Gallery, Quality
from widtune.recognition.identifier import Identifier
from widtune.recognition.metadata import FILE, read_metadata
from widtune.recognition.query import Look
from widtune.recognition.storage import copy_keras_files, save_identifier
from widtune.training.calibration import fit_calibrator
from widtune.training.finishing import one_page_each
from widtune.training.nets import exported_nets, stored_network
from widtune.training.probes import Probe

RENAMED = {"nuisances": "within", "nuisance_gains": "within_gains", "styles": "between", "style_gains": "between_gains"}


def migrate(old: Path, new: Path) -> None:
    stored = read_metadata(old)
    with stored_network(old, stored) as network:
        nets, top_share = exported_nets(network, stored.blocks, stored.preparation), network.top_share
    model = Identifier(stored.config, stored.preparation, stored.card, nets, stored.classes)
    if stored.blocks:
        arrays = {}
        for key, array in np.load(old / "encoders.npz").items():
            part, _, name = key.rpartition(".")
            arrays[f"{part}.{RENAMED.get(name, name)}"] = array
        for number, block in enumerate(stored.blocks):
            arrays[f"{number}.top_share"] = np.array(top_share if block.branch == "net" else 1.0)
        encoders = [Encoder.from_arrays(block, arrays, f"{number}.") for number, block in enumerate(stored.blocks)]
        model = _with_gallery(replace(model, embedder=Embedder(encoders, nets, stored.config)), stored.entries, old)
    save_identifier(model, new)
    copy_keras_files(old, new)


def _with_gallery(model: Identifier, entries: list[Entry], old: Path) -> Identifier:
    rows, vectors = json.loads((old / FILE).read_bytes())["entries"], np.load(old / "gallery.npy").astype(np.float32)
    members = [place for place, row in enumerate(rows) if row["role"] != "probe"]
    quality = np.array([Quality(row["ink"], row["size"]) for row in rows])
    gallery = Gallery.of(entries, vectors[members], quality[members])
    trained = one_page_each(gallery)
    cohort = trained if trained.entries else gallery
    quality[:, 3] = cohort_score(cohort.similarity(vectors))
    gallery = replace(gallery, quality=quality[members].astype(np.float32))
    pages: dict[str, list[str]] = {}
    probes = []
    for row, vector, measures in zip(rows, vectors, quality, strict=True):
        own = pages.setdefault(row["writer"], [])
        own += [row["digest"]] * (row["digest"] not in own)
        probes.append(Probe(row["writer"], 0, 1 << own.index(row["digest"]) % 60, Look(vector, Quality(*measures))))
    trained = gallery.only(lambda entry: entry.role == "trained")
    calibrator = fit_calibrator(probes, trained, base_model().calibrator, whole_path=False)
    return replace(model, gallery=gallery, cohort=cohort, calibrator=calibrator)


if __name__ == "__main__":
    try:
        migrate(*map(Path, sys.argv[1:]))
    except (WidtuneError, OSError, ValueError) as error:
        sys.exit(str(error))
