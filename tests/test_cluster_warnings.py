"""A worker's warning about a file reaches the user, and is stored with the file's result."""

import subprocess
import sys
from pathlib import Path

from conftest import needs
from drawn import write_video
from nodes import Cluster, can_isolate, only_loopback
from synthetic import draw


def test_a_cut_off_video_is_named_by_the_cluster_and_again_from_the_cache(run, small_model):
    needs("A network namespace (root, and the ip program)", can_isolate())
    write_video("a.mkv", [draw("soccer", index) for index in range(100)])
    whole = Path("a.mkv").read_bytes()
    Path("a.mkv").write_bytes(whole[: len(whole) // 2])
    arguments = ["timeline", "a.mkv", "-m", str(small_model), "--step=5"]
    with only_loopback(), Cluster() as cluster:
        command = [sys.executable, "-m", "sportlens", *arguments, "--ray", cluster.address]
        first = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    again = run(*arguments).err
    said = [line for line in again.splitlines() if line.startswith("a.mkv: ")]
    assert "done before" in again
    assert said
    assert all(first.count(line) == 1 for line in said)
