"""`sportlens.review`."""

import webbrowser
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from inspect import signature
from pathlib import Path
from threading import Thread
from typing import Any

from sportlens.core.cache import digest
from sportlens.core.errors import DataError, OutputError, UnreadableError, UsageError
from sportlens.core.messages import counted, log
from sportlens.core.options import DEFAULT_PORT, PathLike, Precision, Runtime, several
from sportlens.core.parallel import map_threads
from sportlens.core.storage import Scratch, check_writable
from sportlens.data.labels import read_labels
from sportlens.media.files import files_in, is_video_name
from sportlens.media.images import looks_like_image
from sportlens.media.playback import Playback
from sportlens.media.video import open_video
from sportlens.model.base import Model
from sportlens.model.loading import load
from sportlens.spotting import built_in
from sportlens.tagging.model_folders import may_replace
from sportlens.tagging.session import Session
from sportlens.tagging.table import SUFFIXES
from sportlens.tagging.tags import Kind
from sportlens.tagging.worker import Worker
from sportlens.web.app import make_app
from sportlens.web.area_api import area_routes
from sportlens.web.listening import checked_token, listen
from sportlens.web.review_api import review_routes, video_at
from sportlens.web.video_api import video_routes


def review(
    videos: PathLike | Sequence[PathLike],
    output: PathLike,
    model: Model | PathLike | None = None,
    *,
    sports: bool = False,
    strokes: bool = True,
    save_model: PathLike | None = None,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | None = None,
    browser: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    **label_options: Any,
) -> None:
    """Serve a page on which to tag some strokes, learn from them, and check what is found.

    It runs until the process is stopped.

    Args:
        videos: Video files or folders. No other file is served.
        output: The table of labels, a `.csv` or `.tsv` file. One that exists is added to.
        model: A model or its folder, which makes the first proposals. It is never changed.
        sports: Whether to correct the timeline of the built-in sports, and not to tag strokes.
        strokes: Whether the built-in model proposes strokes, where no model is given, the table
            was empty at first, and Learn has made none yet.
        save_model: The folder for the model that Learn makes. For `labels.csv`, the default is
            `labels-model`. If another model is there, the name gets a number.
        host: The address to listen on. Any address but loopback needs a token.
        port: The port to listen on. 0 takes a free one.
        token: A secret that every request for data must carry, as for `serve`.
        browser: Whether to open the page in the default browser.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`. A GPU needs the `torch` extra.
        precision: `auto` runs int8 on a CPU where that agrees with fp32, and `fp32` never does.
        label_options: Any options of `read_labels`, such as `tags=["stroke"]`, for the table.

    Example:
        sportlens.review("match.mp4", "labels.csv", browser=True)
    """
    token, runtime, table = checked_token(host, token), Runtime(device, precision), Path(output)
    if table.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{table}: the table's name must end in .csv or .tsv")
    if sports and model is not None:
        raise UsageError("--sports takes the built-in sports, so drop --model")
    folder = Path(save_model) if save_model else table.with_name(f"{table.stem}-model")
    signature(read_labels).bind(table, **label_options)
    for target in (table, folder.parent):
        check_writable(target)
    lengths = _video_lengths([Path(video) for video in several(videos)])
    if model is not None and not isinstance(model, Model):
        model = load(model, device=device, precision=precision)
    with ExitStack() as stack:
        stack.enter_context(_only_review(table))
        session = Session(table, lengths, label_options)
        if save_model and not may_replace(folder, session.notes.models):
            raise UsageError(
                f"{folder}: another model is there, or other files. Name a new folder."
            )
        if model or sports:
            session.take_kind(_kind_for(model, session.kind) if model else "sports")
            session.add_tags(model.tags if model else ())
        elif strokes and _is_for_built_in(session):
            model = built_in.strokes()
        worker, playback = Worker(session, model, folder, runtime), Playback()
        worker.start()
        stack.enter_context(closing(worker))
        stack.enter_context(closing(playback))
        routes = [
            review_routes(session, worker),
            area_routes(session, worker),
            video_routes(lambda number: session.videos[video_at(session, number)], playback),
        ]
        opened: Callable[[str], object] = _open_browser if browser else lambda _: None
        listen(
            make_app({"/": "review.html"}, routes, token), host, port, f"Tagging {table}", opened
        )


def _video_lengths(inputs: list[Path]) -> dict[Path, float]:
    """Open each video. A folder may hold other files too, such as photos, which are passed over."""

    def length_s(path: Path) -> float | UnreadableError:
        try:
            if looks_like_image(path):
                raise UnreadableError(str(path), "it is a picture, and not a video")
            with open_video(path) as video:
                return video.duration_s
        except UnreadableError as error:
            if path in inputs:
                raise
            return error.bare()

    paths = files_in(inputs)
    found = dict(zip(paths, map_threads(length_s, paths), strict=True))
    others = [path for path in paths if isinstance(found[path], UnreadableError)]
    for path in filter(lambda path: is_video_name(path.name), others):
        log.warning("Passed over %s", found[path])
    if rest := [path for path in others if not is_video_name(path.name)]:
        log.info("Passed over %s, such as %s", counted(len(rest), "other file"), rest[0])
    if len(others) == len(found):
        raise DataError(f"{inputs[0]}: no videos in this folder")
    return {path: each for path, each in found.items() if not isinstance(each, UnreadableError)}


def _is_for_built_in(session: Session) -> bool:
    notes = session.notes
    return (
        session.kind == "moments" and not notes.models and bool(notes.proposals or not notes.rows)
    )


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
