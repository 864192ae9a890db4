"""What an earlier version stored must open whole. Never regenerate a sample: add one for each new format."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT

from widtune import api
from widtune.api import WidtuneError
from widtune.api.session import Session
from widtune.data_prep import records
from widtune.data_prep.records import Dataset, decode_page, page_digest
from widtune.data_prep.synthetic import render_page
from widtune.recognition import metadata
from widtune.recognition.storage import load_file, load_identifier
from widtune.training.migration import migrate

SAMPLES = ROOT / "tests" / "formats"


@pytest.mark.parametrize("version", range(1, records.FORMAT_VERSION + 1))
def test_every_format_of_data_set_opens(version):
    dataset = Dataset.open(SAMPLES / f"data-{version}")
    assert [page_digest(decode_page(png)) for _, png in dataset.read()] == [record.digest for record in dataset.records]
    assert len(dataset.records) == 12


@pytest.mark.parametrize("version", range(1, metadata.FORMAT_VERSION + 1))
def test_every_format_of_model_gives_the_scores_that_it_gave(version, tmp_path):
    if version < 3:
        migrate(SAMPLES / f"model-{version}", tmp_path / "migrated")
    model = load_identifier(tmp_path / "migrated") if version < 3 else load_file(SAMPLES / f"model-{version}.widtune")
    verdicts = [
        model.judge(model.query([decode_page(png)])) for _, png in Dataset.open(SAMPLES / "data-1").read("test")
    ]
    recorded = json.loads((SAMPLES / f"model-{version}-scores.json").read_text())
    # Wide enough for another machine's choice of precision.
    np.testing.assert_allclose([verdict.scores for verdict in verdicts], recorded, atol=0.01)
    if version >= 3:
        recorded = json.loads((SAMPLES / f"model-{version}-probabilities.json").read_text())
        np.testing.assert_allclose([[*one.probabilities, one.threshold] for one in verdicts], recorded, atol=0.02)


@pytest.mark.parametrize(
    ("sample", "file", "load"),
    [("data-1", "description.json", Dataset.open), ("model-1", "model.json", load_identifier)],
)
def test_a_newer_format_is_refused(sample, file, load, tmp_path):
    folder = shutil.copytree(SAMPLES / sample, tmp_path / sample)
    (folder / file).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(WidtuneError, match=r"newer widtune.*Upgrade"):
        load(folder)


def test_a_workspace_from_an_older_mlflow_is_migrated(demo, tmp_path, monkeypatch):
    older = shutil.copytree(demo / "home", tmp_path / "older")
    downgrade = (
        "import sys, alembic.command; from mlflow.store.db.utils import _get_alembic_config;"
        "alembic.command.downgrade(_get_alembic_config(sys.argv[1]), '-1')"
    )
    subprocess.run([sys.executable, "-c", downgrade, f"sqlite:///{older}/mlflow.db"], check=True, capture_output=True)
    # MLflow adds missing tables by itself. It refuses the database where a migration changes only columns.
    monkeypatch.setattr("mlflow.store.db.utils._all_tables_exist", lambda engine: True)
    assert len(api.runs(workspace=older)) == 4
    assert len(list(older.glob("mlflow-before-*.db"))) == 1
    session = Session(older)
    assert len(session.load(session.registry.resolve("demo/1")).writers) == 30


@pytest.fixture
def released(tmp_path):
    """A workspace of the first release, and what that release said of it. Version 2 enrolled Ada; 3 forgot a writer."""
    shutil.unpack_archive(SAMPLES / "workspace-1.tar.xz", tmp_path)
    (tmp_path / "workspace").rename(tmp_path / "home")
    return json.loads((tmp_path / "recorded.json").read_text())


def test_a_released_workspace_opens_whole(released, page, tmp_path):
    assert api.models() == released["models"]
    assert all(now.items() >= then.items() for now, then in zip(api.runs(), released["runs"], strict=True))
    images = [tmp_path / f"{writer}.png" for writer in (0, 3, 40)]
    for image in images:
        Image.fromarray(render_page(int(image.stem), 9, lines=2)).save(image)
    for model, answers in released["answers"].items():
        now = api.identify(images, model=model, stranger_rate=1)
        # Whom a stranger is likest is for the calibrator to say, and that is new.
        for own, then, answer in zip(("writer-000", "writer-003", "Ada"), answers, now, strict=True):
            assert (answer["writer"] == own) == (then["writer"] == own)
    assert len(list((tmp_path / "home" / "migrated").iterdir())) == 3
    assert api.evaluate("letters/1")["test"]["queries"] == 5
    assert api.enroll(page(41), writer="Mary")["writers"] == 6
    assert api.promote("letters/2", force=True)["left_out"] == ["writer-003"]
    api.forget("Ada")
    assert len(list((tmp_path / "home" / "enrolled").iterdir())) == 1
