"""`sportlens.review`."""

import webbrowser
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Thread

from sportlens.core.cache import digest
from sportlens.core.errors import OutputError, UsageError
from sportlens.core.options import DEFAULT_PORT, PathLike, Precision, Runtime, several
from sportlens.core.parallel import map_threads
from sportlens.core.storage import Scratch, check_writable
from sportlens.media.files import files_in
from sportlens.media.playback import Playback
from sportlens.media.video import open_video
from sportlens.model.predictor import Model, load
from sportlens.tagging.desk import Desk
from sportlens.tagging.table import SUFFIXES
from sportlens.tagging.tags import Kind
from sportlens.tagging.worker import Worker
from sportlens.web.app import make_app
from sportlens.web.listening import checked_token, listen
from sportlens.web.review_api import review_routes, video_at
from sportlens.web.video_api import video_routes


def review(
    videos: PathLike | Sequence[PathLike],
    output: PathLike,
    model: Model | PathLike | None = None,
    *,
    sports: bool = False,
    save_model: PathLike | None = None,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | None = None,
    browser: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
) -> None:
    """Serve a page on which to tag some strokes, learn from them, and check what is found.

    It runs until the process is stopped.

    Args:
        videos: Video files or folders. No other file is served.
        output: The table of labels, a `.csv` or `.tsv` file. One that exists is added to.
        model: A model or its folder, which makes the first proposals. It is never changed.
        sports: Whether to correct the timeline of the built-in sports, and not to tag strokes.
        save_model: The folder for the model that Learn makes. For `labels.csv`, the default is
            `labels-model`.
        host: The address to listen on. Any address but loopback needs a token.
        port: The port to listen on. 0 takes a free one.
        token: A secret that every request for data must carry, as for `serve`.
        browser: Whether to open the page in the default browser.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`. A GPU needs the `torch` extra.
        precision: `auto` runs int8 on a CPU where that agrees with fp32, and `fp32` never does.

    Example:
        sportlens.review("match.mp4", "labels.csv", browser=True)
    """
    token, runtime, table = checked_token(host, token), Runtime(device, precision), Path(output)
    if table.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{table}: the table's name must end in .csv or .tsv")
    if sports and model is not None:
        raise UsageError("--sports takes the built-in sports, so drop --model")
    folder = Path(save_model) if save_model else table.with_name(f"{table.stem}-model")
    for target in (table, folder):
        check_writable(target)
    paths = files_in(map(Path, several(videos)))
    lengths = dict(zip(paths, map_threads(_length_s, paths), strict=True))
    if model is not None and not isinstance(model, Model):
        model = load(model, device=device, precision=precision)
    with ExitStack() as stack:
        stack.enter_context(_only_review(table))
        desk = Desk(table, lengths, "sports" if sports else None)
        if model:
            desk.take_kind(_kind_for(model, desk.kind))
        worker, playback = Worker(desk, model, folder, runtime), Playback()
        worker.start()
        stack.enter_context(closing(worker))
        stack.enter_context(closing(playback))
        routes = [
            review_routes(desk, worker),
            video_routes(lambda number: desk.videos[video_at(desk, number)], playback),
        ]
        opened: Callable[[str], object] = _open_browser if browser else lambda _: None
        listen(
            make_app({"/": "review.html"}, routes, token), host, port, f"Tagging {table}", opened
        )


def _length_s(path: Path) -> float:
    with open_video(path) as video:
        return video.duration_s


def _kind_for(model: Model, present: Kind) -> Kind:
    """A model of moments also gives each moment a span, so it suits a table of those too."""
    if model.finds_moments:
        return "spans" if present == "spans" else "moments"
    return "spans" if model.takes_clips else "sports"


def _only_review(table: Path) -> Scratch:
    try:
        return Scratch(table.resolve().parent, digest("review", table.resolve().name)[:16])
    except FileExistsError:
        raise OutputError(f"{table}: another review has it open. Use that one's page.") from None


def _open_browser(address: str) -> None:
    Thread(target=webbrowser.open, args=[address], daemon=True).start()
