"""The background writer of checkpoints."""

import errno
import threading
from contextlib import nullcontext

import pytest
import torch

from sportlens.core import cache
from sportlens.training.finetune import checkpoint
from sportlens.training.finetune.checkpoint import Checkpoint, Position, State
from sportlens.training.finetune.processes import World
from sportlens.training.finetune.transfers import snapshot

pytestmark = pytest.mark.usefixtures("no_stages_kept")
CPU = torch.device("cpu")


def fresh():
    return Checkpoint("a" * 24, World(CPU))


def state(step):
    return State(Position(step=step), {"weight": torch.tensor([step])})


def disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def stored(monkeypatch):
    """The step of each state that was stored, and a semaphore that counts them."""
    steps, count, store = [], threading.Semaphore(0), Checkpoint._store

    def recording(self, state):
        store(self, state)
        steps.append(state.position.step)
        count.release()

    monkeypatch.setattr(Checkpoint, "_store", recording)
    return steps, count


@pytest.mark.parametrize("stop", [None, KeyboardInterrupt, ValueError])
def test_quick_epochs_are_skipped_but_never_the_last(stored, monkeypatch, stop):
    monkeypatch.setattr(checkpoint, "REST_FACTOR", 1e9)
    saved, (steps, count) = fresh(), stored
    with pytest.raises(stop) if stop else nullcontext(), saved:
        saved.write(state(1))
        assert count.acquire(timeout=30)
        for step in range(2, 9):
            saved.write(state(step))
        if stop:
            raise stop
    assert (steps, fresh().read().position.step) == ([1, 8], 8)


def test_a_waiting_state_is_stored_without_another_epoch(stored):
    saved, (_, count) = fresh(), stored
    with saved:
        for step in (1, 2):
            saved.write(state(step))
            assert count.acquire(timeout=30)
        assert fresh().read().position.step == 2


def test_training_goes_on_during_a_write_and_cannot_change_it(monkeypatch):
    may_write, save = threading.Event(), checkpoint.save
    monkeypatch.setattr(checkpoint, "save", lambda tensors: may_write.wait(30) and save(tensors))
    saved, live = fresh(), {"weight": torch.zeros(3)}
    with saved:
        saved.write(latest := State(Position(step=1), snapshot(live, CPU)))
        live["weight"] += 1
        latest.position.step, latest.weights = 2, {}
        assert not saved.path.exists()
        may_write.set()
    found = fresh().read()
    assert (found.position.step, found.weights["weight"].tolist()) == (1, [0, 0, 0])


def test_the_writers_error_reaches_the_user_and_hides_no_other(monkeypatch):
    warnings, may_fail = [], threading.Event()
    monkeypatch.setattr(checkpoint.log, "warning", lambda text, cause: warnings.append(cause))
    monkeypatch.setattr(checkpoint, "save", lambda _: may_fail.wait(30) and disk_full())
    for stop in (KeyboardInterrupt, None):
        may_fail.clear()
        with pytest.raises(stop or OSError), (saved := fresh()):
            saved.write(state(1))
            may_fail.set()
            if stop:
                raise stop
    assert warnings == ["[Errno 28] No space left on device"]


def test_a_disk_that_fills_up_is_reported_and_the_earlier_state_stays(monkeypatch, caplog):
    with (saved := fresh()):
        saved.write(state(1))
    monkeypatch.setattr(cache, "_unusable", set())
    monkeypatch.setattr(cache, "_write", disk_full)
    with (saved := fresh()):
        saved.write(state(2))
    assert (fresh().read().position.step, "No space left" in caplog.text) == (1, True)
