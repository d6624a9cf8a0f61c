"""`sportlens watch`."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import sportlens
from sportlens.cli.options import (
    DeviceOption,
    FormatOption,
    LabelsBackboneOption,
    LabelsOption,
    ModelOption,
    PrecisionOption,
    RayOption,
    StoreOption,
    chosen_model,
)
from sportlens.cli.output import printable, write_csv, write_json
from sportlens.cli.stopping import until_terminated
from sportlens.core.options import DEFAULT_STORE

COLUMNS = ["id", "time", "event", "stream", "label", "score", "reason", "reference", "delay_s"]
COLUMNS += ["url", "meta"]


def _seconds(text: str) -> Any:
    return typer.Option(metavar="SECONDS", help=text)


def _limit(text: str, default: str) -> Any:
    return typer.Option(metavar="N", help=f"{text}. The store remembers it. [default: {default}]")


def watch(
    streams: Annotated[
        list[str],
        typer.Argument(
            metavar="URL...|LIST", help="Streams, cameras, or a list of them: TOML, M3U or text."
        ),
    ],
    model: ModelOption = None,
    labels: LabelsOption = None,
    backbone: LabelsBackboneOption = None,
    store: StoreOption = Path(DEFAULT_STORE),
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="URL|VIDEO...", help="Report copies of these streams or files."),
    ] = None,
    interval: Annotated[
        float | None, _seconds("The time between screenshots. [default: 5]")
    ] = None,
    connect_timeout: Annotated[
        float | None, _seconds("The wait for a stream to open. [default: 20]")
    ] = None,
    stall_timeout: Annotated[
        float | None, _seconds("How long a stream may send no video. [default: 15]")
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="This URL gets each event, at least once.")
    ] = None,
    webhook_events: Annotated[
        str | None, typer.Option(metavar="A,B", help="Send only these: label, down, up, match.")
    ] = None,
    webhook_labels: Annotated[
        str | None, typer.Option(metavar="A,B", help="Send label events only for these labels.")
    ] = None,
    with_url: Annotated[
        bool,
        typer.Option(
            "--with-url", help="Add the stream's URL to events, with no user or password."
        ),
    ] = False,
    keep_days: Annotated[float | None, _limit("Days to keep screenshots", "30")] = None,
    keep_mb: Annotated[float | None, _limit("Megabytes of screenshots to keep", "2000")] = None,
    keep_match_days: Annotated[
        float | None, _limit("Days to keep matches' evidence", "inf")
    ] = None,
    duration: Annotated[float | None, _seconds("Stop after this long. [default: never]")] = None,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Follow live streams, and report their sport, outages and copies."""
    events = sportlens.watch(
        streams,
        partial(chosen_model, model, labels, backbone, device, precision, ray),
        store=store,
        reference=reference or (),
        interval=interval,
        connect_timeout=connect_timeout,
        stall_timeout=stall_timeout,
        webhook=webhook,
        webhook_events=webhook_events,
        webhook_labels=webhook_labels,
        with_url=with_url or None,
        keep_days=keep_days,
        keep_mb=keep_mb,
        keep_match_days=keep_match_days,
        duration=duration,
    )
    if form == "csv":
        write_csv(COLUMNS)
    with until_terminated(), closing(events):
        for event in events:
            if form == "jsonl":
                write_json(dict(event))
            elif form == "csv":
                meta = (
                    {"meta": json.dumps(event["meta"], ensure_ascii=False)}
                    if "meta" in event
                    else {}
                )
                write_csv(map((event | meta).get, COLUMNS))
            else:
                details = _details(dict(event))
                line = f"{event['time']}  {event['event']:5}  {event['stream']}  {details}"
                print(printable(f"{line.rstrip()}  {event.get('url', '')}".rstrip()), flush=True)


def _details(event: dict[str, Any]) -> str:
    if event["event"] == "label":
        return f"{event['label']} ({event['score']:.2f})" if event["label"] else "unknown"
    if event["event"] == "match":
        late = "" if event["delay_s"] is None else f", {event['delay_s']:.1f} s late"
        return f"copies {event['reference']}{late} (event {event['id']})"
    return "it keeps dropping out: " * ("flapping" in event) + str(event.get("reason", ""))
