"""Nothing that a user enrolled, corrected or is still computing is lost, and nothing is left lying about."""

import csv
import subprocess
import sys
from dataclasses import replace

import pytest

from widtune import api
from widtune.api import WidtuneError
from widtune.api.enrolling import derive
from widtune.api.session import Session
from widtune.search.journal import Journal
from widtune.search.ownership import chosen_journal, holding
from widtune.search.space import Space
from widtune.search.storage import Storage


def enrolled(home):
    """Besides the pages that demo/1 began with."""
    session = Session(home)
    first = {entry.digest for entry in session.load(session.registry.resolve("demo/1")).gallery.entries}
    return [page for page in (home / "enrolled").iterdir() if page.stem not in first]


def copy_of_demo(home, **changes):
    """Registers demo/1 again, as a search would under another name or with another net."""
    session = Session(home)
    first = session.registry.resolve("demo/1")
    return derive(session, replace(first, **changes), session.load(first), "search")


def test_forget_keeps_the_pages_that_another_model_uses(home, page):
    copy_of_demo(home, name="other")
    api.promote("other")
    for model in ("demo", "other"):
        api.enroll(page(40), writer="Ada", model=model)
    assert "another model uses them" in api.forget("Ada", model="demo")["remains"][1]
    assert len(enrolled(home)) == 1
    api.forget("Ada", model="other")
    assert enrolled(home) == []


def test_forget_keeps_the_pages_that_a_model_on_another_server_uses(home, page, tmp_path, monkeypatch):
    api.enroll(page(40), writer="Ada")
    (kept,) = enrolled(home)
    api.models(workspace=tmp_path / "team")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team/mlflow.db")
        with Session(home).enrolled.adding() as keep:
            keep({kept.stem: kept.read_bytes()})
    api.forget("Ada")
    assert kept.exists()


def test_pages_enrolled_while_a_search_ran_join_its_winner(searched, page):
    api.enroll(page(40), writer="new")
    api.enroll(page(3, 60), writer="writer-003")
    winner = copy_of_demo(searched, tags={**Session(searched).registry.resolve("demo/1").tags, "net": "retrained"})
    result = api.promote("demo")
    assert (result["carried_over"], result["version"]) == (2, winner.number + 1)
    assert api.identify(page(40, 51))[0]["writer"] == "new"
    assert api.enroll(page(3, 60), writer="writer-003")["pages"] == 0


def test_going_back_to_a_version_without_an_enrolled_page_needs_force(home, page):
    api.enroll(page(3, 60), writer="writer-003")
    with pytest.raises(WidtuneError, match="lacks 1 pages that were enrolled"):
        api.promote("demo/1")


def test_the_next_command_clears_up_after_a_killed_enrolment(home, page, tmp_path):
    api.enroll(page(40), writer="kept")
    script = (
        "import os, sys; from widtune import api; from widtune.tracking.registry import Registry;"
        "Registry.create = lambda *_: os._exit(9); api.enroll(sys.argv[1], writer='lost')"
    )
    assert subprocess.run([sys.executable, "-c", script, page(41)]).returncode == 9
    assert (len(list((home / "enrolled").iterdir())), any((home / "cache" / "scratch").iterdir())) == (8 + 2, True)
    api.models()
    assert (len(enrolled(home)), any((home / "cache" / "scratch").iterdir())) == (1, False)


def test_results_of_an_older_model_are_answered_again_and_corrections_stay(home, page, tmp_path, capsys):
    out = tmp_path / "results.csv"
    images = [page(writer, 51, name=f"in/{number}.png") for number, writer in enumerate((40, 3, 4, 5))]
    api.identify(images, out=out)

    def rows():
        with out.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    edited = rows()
    assert [row[2] for row in edited[1:]] == ["", "writer-003", "writer-004", "writer-005"]
    edited[2][2], edited[3][2] = "corrected", ""
    with out.open("w", newline="") as file:
        csv.writer(file).writerows([*row, f"note {number}"] for number, row in enumerate(edited))
    api.enroll(page(40), writer="new")
    assert len(api.identify(images[:3], out=out)) == 1
    assert "1 rows of" in capsys.readouterr().err.splitlines()[-1]
    api.identify(images, out=out)
    assert [(row[2], row[6], row[-1]) for row in rows()[1:]] == [
        ("new", "demo/2", "note 1"),
        ("corrected", "demo/1", "note 2"),
        ("", "demo/1", "note 3"),
        ("writer-005", "demo/2", "note 4"),
    ]


def test_a_results_file_of_the_first_release_is_continued(home, page, tmp_path):
    (out := tmp_path / "results.csv").write_text(
        "image,page,writer,probability,reason,candidates,error,model\n"
        f"{page(1)},1,Ada,0.9,,writer-001 (0.90); a (b) (0.01),,old/1\n{page(2)},1,x,0.8,,x (0.80),,old/1\n"
    )
    api.identify([page(1), page(2)], out=out)
    corrected, stale = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert (corrected["writer"], corrected["candidate_2"], stale["writer"]) == ("Ada", "a (b)", "writer-002")


def test_workspaces_that_share_a_storage_leave_each_others_searches_alone(tmp_path):
    storage = Storage.at(tmp_path / "shared")
    one, other, third = (Session(tmp_path / name).tracker for name in ("one", "other", "third"))

    def begin(tracker, search, seed=0, resume=False):
        fresh = Journal(id=search, model="m", space_name="s", space=Space(), data={}, seed=seed)
        journal = chosen_journal(fresh, storage, tracker, resume=resume, restart=not resume)
        journal.write(storage)
        storage.write(f"{journal.folder}/trial-0.npz", b"weights")
        return journal

    first = begin(one, "a")
    with one.workspace.lock("search-m"), holding(first, storage, one.workspace):
        begin(other, "b", seed=1), begin(other, "c", seed=1)
        assert [name for name in storage.names("m") if name.startswith("work")] == ["work-a", "work-c"]
        with pytest.raises(WidtuneError, match="running in another workspace"):
            begin(third, "d", resume=True)
    assert begin(third, "d", resume=True).id == "a"
    assert begin(other, "e", seed=1, resume=True).id == "c"
