"""widtune-runtime as its users meet it. `.ci/run` runs this in an environment that holds nothing else."""

import json
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path

from widtune.data_prep.synthetic import write_collection

WIDTUNE = str(Path(sys.executable).with_name("widtune"))


def widtune(*arguments, code=0):
    done = subprocess.run([WIDTUNE, *arguments, "--json", "--workspace", "home"], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stderr if code else json.loads(done.stdout)


assert not [name for name in ("keras", "tensorflow", "ray", "mlflow") if find_spec(name)]
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    write_collection(Path("known"), writers=3, pages=2)
    first, second = map(str, sorted(write_collection(Path("box"), writers=1, pages=2, first_page=5).rglob("*.png")))
    assert widtune("identify", first, "--known", "known")[0]["writer"] == "writer-000"
    assert widtune("verify", first, second)["likelihood_ratio"] > 1
    assert widtune("export", "base", "--out", "a.widtune")["writers"] == 0
    assert "writer-000" in widtune("retrieve", first, "--among", "known", "--model", "a.widtune")[0]["image"]
    assert len({row["group"] for row in widtune("cluster", "known", "--report", "groups.html")}) == 3
    assert widtune("embed", "box", "--out", "box.npz")["pages"] == 2
    assert widtune("explain", first, "--known", "known")["suspects"][0]["writer"] == "writer-000"
    for other in (
        ["search", "demo"],
        ["prepare", "known"],
        ["models"],
        ["enroll", "known"],
        ["identify", first, "--model", "x"],
    ):
        assert "pip install ." in widtune(*other, code=1), other
    with subprocess.Popen(
        [WIDTUNE, "serve", "--known", "known", "--port", "0", "--json", "--workspace", "home"], stdout=subprocess.PIPE
    ) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert (
                json.load(urllib.request.urlopen(f"{url}/identify", Path(first).read_bytes()))[0]["writer"]
                == "writer-000"
            )
        finally:
            server.terminate()
print("widtune-runtime works.")
