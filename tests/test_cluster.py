"""`--ray` on a real cluster of two nodes, one of which is killed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import needs
from drawn import still, write_video
from nodes import Cluster, can_isolate, only_loopback
from rig import PASSWORD, Server, Watch, stream_file, until
from synthetic import draw, draw_classes

import sportlens

COMMAND = [sys.executable, "-m", "sportlens"]


@pytest.fixture(scope="module")
def head(small_model):
    needs("A network namespace (root, and the ip program)", can_isolate())
    with only_loopback(), Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(head):
    if head.nodes[-1].poll() is not None or len(head.nodes) == 1:
        head.add_node()
    return head


def on(cluster, *arguments):
    options = ["--ray", cluster.address, "--format=jsonl"]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments), *options], stdout=pipe, stderr=pipe, text=True
    )


def test_predict_outlives_a_node_and_answers_as_one_machine(run, cluster, small_model):
    draw_classes(Path("archive"), {"soccer": 65, "tennis": 65})
    Path("archive/tennis/000.jpg").write_text("damaged")
    with on(cluster, "predict", "archive", "-m", small_model) as job:
        lines = [job.stdout.readline()]
        until(lambda: cluster.has_worked(0) and cluster.has_worked(len(cluster.nodes) - 1))
        assert job.poll() is None
        cluster.kill(cluster.nodes[-1])
        lines, messages = lines + job.stdout.readlines(), job.stderr.read()
    assert (job.returncode, "Traceback" in messages) == (1, False)
    assert "\narchive/tennis/000.jpg: not an image" in f"\n{messages}"
    alone = run("predict", "archive", "-m", small_model, "--format=jsonl", "--no-resume").rows
    assert (len(alone), list(map(json.loads, lines))) == (129, alone)
    assert "129 of 130 files: done before" in run("predict", "archive", "-m", small_model).err


def test_timelines_and_features_are_those_of_one_machine(run, cluster, small_model, fields):
    for number, sports in enumerate(("soccer tennis", "tennis soccer", "tennis")):
        write_video(
            f"v/{number}.mp4", [draw(s, "train 0") for s in sports.split() for _ in range(40)]
        )
    with on(cluster, "timeline", "v", "-m", small_model) as job:
        rows = list(map(json.loads, job.stdout))
    assert (job.returncode, len(rows)) == (0, 5)
    assert rows == run("timeline", "v", "-m", small_model, "--format=jsonl", "--no-resume").rows

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPORTLENS_CACHE", os.path.abspath("cold"))  # noqa: PTH100
        with on(cluster, "train", os.path.relpath(fields / "train"), "-o", "model") as job:
            messages = job.communicate()[1]
    assert job.returncode == 0, messages[-2000:]
    assert not any(Path("cold").glob("graphs/*"))  # so no feature was computed here
    heads = [Path(folder, "head.safetensors").read_bytes() for folder in ("model", small_model)]
    assert heads[0] == heads[1]


def test_a_cut_off_video_is_named_by_the_cluster_and_again_from_the_cache(run, head, small_model):
    write_video("a.mkv", [draw("soccer", index) for index in range(100)])
    whole = Path("a.mkv").read_bytes()
    Path("a.mkv").write_bytes(whole[: len(whole) // 2])
    arguments = ["timeline", "a.mkv", "-m", small_model, "--step=5"]
    with on(head, *arguments) as job:
        first = job.communicate()[1]
    assert job.returncode == 0, first
    again = run(*arguments).err
    said = [line for line in again.splitlines() if line.startswith("a.mkv: ")]
    assert "done before" in again
    assert said
    assert all(first.count(line) == 1 for line in said)


def test_streams_move_when_a_node_dies(programs, cluster, small_model):
    soccer, tennis = still("soccer", (320, 180), "a.mp4"), still("tennis", (320, 180), "b.mp4")
    with Server(".") as server:
        server.publish("one two three", soccer)
        names = ("one", "two", "three")
        listed = stream_file({name: server.url(name) for name in names})
        with Watch(listed, "-m", small_model, "--interval=2", "--ray", cluster.address) as watch:
            assert {watch.expect("label", name)["label"] for name in names} == {"soccer"}
            cluster.kill(cluster.nodes[-1])
            until(lambda: "worker was lost: moving" in "".join(watch.messages))
            server.publish("one two three", tennis)
            assert {watch.expect("label", name)["label"] for name in names} == {"tennis"}
            stream_file({"one": server.url("one"), "new": server.url("two")})
            assert watch.expect("label", "new")["label"] == "tennis"
            assert watch.stop() == 0, watch.messages
    assert PASSWORD not in f"{watch.events}{watch.messages}"
    assert not cluster.logs_hold(PASSWORD)


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("127.0.0.1:1", 1, "no Ray cluster answers at 127.0.0.1:1"),
        ("local", 2, "--ray takes auto, HOST:PORT"),
        ("", 2, "--ray takes auto, HOST:PORT"),
    ],
)
def test_a_wrong_address_is_explained(run, head, small_model, fields, address, status, message):
    result = run("predict", fields, "-m", small_model, "--ray", address)
    assert (result.status, result.out, message in result.err) == (status, "", True)


def test_workers_follow_athletes_and_find_the_moments_of_one_machine(run, cluster, shared):
    rallies = [shared / f"video/badminton/rally-{number}.mp4" for number in (17, 40, 48)]
    samples = sportlens.read_labels(shared / "video/badminton/hits.csv")
    rows = [f"{s.path},{s.time_s},{s.label}" for s in samples if s.path in rallies[:2]]
    Path("hits.csv").write_text("\n".join(["path,time,label", *rows]))
    for arguments in [("train", "hits.csv", "-o", "m"), ("timeline", *rallies[1:], "-m", "m")]:
        with on(cluster, *arguments) as job:
            lines, messages = job.communicate()
        assert job.returncode == 0, messages
    alone = run("timeline", *rallies[1:], "-m", "m", "--format=jsonl", "--no-resume").rows
    assert alone
    assert list(map(json.loads, lines.splitlines())) == alone
    with on(
        cluster, "poses", rallies[0], "--start=1", "--end=3", "--area=0,0 1280,0 640,2000"
    ) as job:
        rows = list(map(json.loads, job.stdout))
    assert {row["athlete"] for row in rows} == {1, 2}


def test_workers_index_an_archive(run, head):
    write_video("v/a.mp4", [draw("chess", 0)] * 20)
    draw_classes(Path("v"), {"soccer": 2})
    with on(head, "index", "v") as job:
        output, messages = job.communicate()
    assert (job.returncode, json.loads(output)["added"]) == (0, 3), messages
    assert run("search", "a chess board", "--format=jsonl").rows[0]["path"].endswith("a.mp4")
