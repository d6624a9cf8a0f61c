"""The cache is verified, optional and limited in size."""

import os
import random
import shutil
import sqlite3
from pathlib import Path

import pytest
from synthetic import draw

from sportlens.core.cache import (
    VALUES,
    cache_get,
    cache_put,
    find_entry,
    one_process,
    private_entry,
    store_entry,
)

NAME = "stages/" + "a" * 24


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SPORTLENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("seed", range(30))
def test_damage_anywhere_in_the_database_never_gives_a_wrong_value(cache, seed):
    rng = random.Random(seed)
    values = {f"key {i}": rng.randbytes(rng.choice([20, 3000, 9000])) for i in range(40)}
    cache_put(values)
    content = bytearray((cache / VALUES).read_bytes())
    start = rng.randrange(rng.choice([5000, 20_000, len(content)]))
    length = rng.choice([1, 100, 8192])
    content[start : start + length] = rng.choice([bytes, rng.randbytes])(length)
    (cache / VALUES).write_bytes(content)
    assert cache_get(list(values)).items() <= values.items()
    for _ in range(2):  # The first may be the one that finds the damage.
        cache_put(values)
    assert cache_get(list(values)) == values


@pytest.mark.parametrize("damage", ["zeroed", "cut", "deleted", "no checksums"])
def test_a_damaged_entry_is_made_again(cache, damage):
    files = {"deep/weights": b"1" * 100, "config": b"2"}
    store_entry(NAME, files)
    path = find_entry(NAME) / "deep/weights"
    if damage in ("zeroed", "cut"):
        path.write_bytes(bytes(100) if damage == "zeroed" else b"1")
    else:
        (path if damage == "deleted" else next((cache / NAME).glob("*.json"))).unlink()
    assert find_entry(NAME) is None
    own = private_entry(NAME, lambda: files)
    assert find_entry(NAME)
    shutil.rmtree(cache)
    assert (own / "deep/weights").read_bytes() == files["deep/weights"]


def test_everything_goes_on_where_no_cache_can_be_made(cache):
    cache.write_text("a file")
    with one_process("job"):
        cache_put({"a": b"1"})
        assert cache_get(["a"]) == {}
        assert (private_entry(NAME, lambda: {"a": b"1"}) / "a").read_bytes() == b"1"
    assert cache.read_text() == "a file"


@pytest.mark.parametrize("setting", ["query_only = ON", "max_page_count = 1"])
def test_a_read_only_or_full_database_still_gives_what_it_has(monkeypatch, setting):
    def limited(*arguments, **keywords):
        (database := connect(*arguments, **keywords)).execute(f"PRAGMA {setting}")
        return database

    connect = sqlite3.connect
    cache_put({"a": b"1"})
    monkeypatch.setattr(sqlite3, "connect", limited)
    cache_put({"b": bytes(100_000)})
    assert cache_get(["a", "b"]) == {"a": b"1"}


def test_the_limit_removes_the_oldest_of_our_own_things(cache, monkeypatch):
    monkeypatch.setenv("SPORTLENS_CACHE_MB", "1")
    store_entry(NAME, {"state": bytes(300_000)})
    for name in ("references/store.sqlite", "references/final.mp4", "frames/holiday/1.jpg"):
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(1000))
    for index in range(100):
        cache_put({str(index): os.urandom(20_000)})
        assert size_of(cache) <= 1e6
    assert list(cache_get(["0", "99"])) == ["99"]
    assert find_entry(NAME) is None
    assert {path.name for path in cache.glob("*/**/*.*")} == {"final.mp4", "1.jpg"}


def test_a_limit_of_zero_switches_the_cache_off(cache, monkeypatch):
    monkeypatch.setenv("SPORTLENS_CACHE_MB", "0")
    cache_put({"a": b"1"})
    store_entry(NAME, {"a": b"1"})
    assert not cache.exists()


def test_predict_answers_alike_with_a_corrupt_cache_or_none(run, small_model, cache):
    draw("soccer", 0).save("a.png")
    arguments = ("predict", "a.png", "-m", small_model, "--format=jsonl")
    expected = run(*arguments).rows
    for path in cache.glob("*.sqlite"):
        path.write_bytes(b"junk" * 5000)
    corrupt = run(*arguments)
    assert (corrupt.status, corrupt.rows, "damaged" in corrupt.err) == (0, expected, True)
    shutil.rmtree(cache)
    Path(cache).touch()
    without = run(*arguments)
    assert (without.status, without.rows, without.err.count("without the cache")) == (
        0,
        expected,
        1,
    )
