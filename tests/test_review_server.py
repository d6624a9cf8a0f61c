"""The server behind the review page: starting, learning, refusing and exporting."""

import shutil
from io import BytesIO
from pathlib import Path

import av
import pytest
from drawn import write_video
from quickly import QUICKLY
from rallies import figure, put_in_cache, rally, write_sheet
from rig import served, until
from synthetic import draw

import sportlens
from sportlens.data.dataset import read_samples
from sportlens.tagging.model_folders import folder_for_model, model_digest


def reviewing(*arguments):
    return served("--no-strokes", *arguments, "-o", "labels.csv", program=QUICKLY, command="review")


def state(client):
    return client.get("/api/state").json()


def learn(client):
    client.post("/api/learn")
    until(lambda: not any(map(state(client)["status"].get, ("is_learning", "doing"))), 240)
    return state(client)["status"]["message"]


def weights(folder):
    return Path(folder, "spotter.safetensors").read_bytes()


@pytest.mark.usefixtures("quick_spotters")
def test_learn_is_train_on_the_table_plus_the_rejections_and_the_same_command_starts_again():
    hits = {f"{n}.mp4": rally(f"{n}.mp4", n) for n in range(3)}
    header, *rows = Path(write_sheet("labels.csv", hits)).read_text().splitlines()
    rows = [f"{row},hall {row[0]},{'test' * (row[0] == '2')}," for row in rows]
    Path("labels.csv").write_text("\n".join([f"{header},group,split,remarks", *rows]) + "late")
    Path("reel.fcpxml").write_text("<fcpxml/>")
    Path("programme.pdf").write_text("%PDF")
    draw("tennis", "still").save("team.jpg")
    with reviewing(".", "--tag", "force") as client:
        assert learn(client) == "The model is saved in labels-model."
    sportlens.train("labels.csv", "trained", tags=["force"])
    assert weights("labels-model") == weights("trained")

    # One player swings alone, in a video with no tags. The coach rejects all that is found there.
    swings = rally("warm-up.mp4", 7)
    put_in_cache("warm-up.mp4", [figure("near", swings, 12, 0)])
    with reviewing(".", "-m", "labels-model") as client:
        assert len(client.get("/api/review").json()["videos"]) == 4
        assert state(client)["fields"] == ["label", "player", "force"]
        rejected = until(lambda: [p for p in state(client)["proposals"] if "warm" in p["video"]])
        client.post("/api/changes", json={"id": "no", "decided": [p["id"] for p in rejected]})
        assert learn(client) == "The model is saved in labels-model-2."
    assert len(sportlens.timeline("warm-up.mp4", "labels-model-2")) < len(rejected) / 2
    assert weights("labels-model") == weights("trained")


def test_learn_replaces_only_a_model_that_it_wrote(small_model):
    folder, second = Path("labels-model"), Path("labels-model-2")
    assert folder_for_model(folder, [], None) == folder
    shutil.copytree(small_model, folder, copy_function=lambda old, new: Path(new).symlink_to(old))
    own = [model_digest(folder)]
    assert folder_for_model(folder, own, None) == folder
    assert folder_for_model(folder, ["another"], None) == second
    assert folder_for_model(folder, own, folder.resolve()) == second
    (folder / "my notes.txt").touch()
    assert folder_for_model(folder, own, None) == second


def test_a_slice_of_the_labels_still_knows_the_unlabelled_strokes():
    write_video("a.mp4", [draw("tennis", "still")] * 30)
    Path("labels.csv").write_text("path,time,label\na.mp4,1.5,hit\na.mp4,2.5,\na.mp4,3.5,lob\n")
    labels = sportlens.read_labels("labels.csv")
    for part in (labels[:], [sample for sample in labels if sample.label == "lob"]):
        assert read_samples(part)[1].left_out == labels.left_out != []


def test_mistakes_get_a_clear_refusal_and_exports_have_their_padding_and_whole_rallies():
    write_video("a.mp4", [draw("tennis", "still")] * 100)
    Path("labels.csv").write_text("path,time,label\na.mp4,2.0,serve\n")
    with reviewing("a.mp4") as client:
        assert learn(client).startswith("Tag a few more")

        def add(fields):
            tag = f'{{"id": "{len(fields)}", "video": "a.mp4", {fields}}}'
            body = f'{{"id": "{len(fields)}", "edits": [[null, {tag}]]}}'
            headers = {"Content-Type": "application/json"}
            return client.post("/api/changes", content=body, headers=headers).status_code

        wrong = ['"start": NaN', '"start": 1e999', '"start": -1', '"start": 21']
        wrong += [f'"start": 1, "values": {{"label": "{name}"}}' for name in (r"\ud800", r"a\nb")]
        assert list(map(add, wrong)) == [422] * len(wrong)
        for time_s, label in ((4, "smash"), (6.25, "lob"), (15, "serve")):
            assert (
                add(f'"start": {time_s}, "values": {{"label": "{label}"}}' + " " * int(time_s))
                == 200
            )
        ids = {tag["start"]: tag["id"] for tag in state(client)["tags"]}

        def export(time_s, **settings):
            return client.post("/api/export", json={"ids": [ids[time_s]], "pad": 1} | settings)

        def reel_s(response):
            with av.open(BytesIO(response.content)) as reel:
                return reel.duration / 1e6

        assert reel_s(export(4, form="mp4")) == pytest.approx(2, abs=0.21)
        assert reel_s(export(4, form="mp4", no_dead_time=True)) == pytest.approx(6.25, abs=0.21)
        Path("a.mp4").unlink()
        write_video("a.mp4", [draw("tennis", "still")] * 10)
        for form in ("mp4", "edl"):
            assert "may have been replaced" in export(15, form=form).json()["detail"]
