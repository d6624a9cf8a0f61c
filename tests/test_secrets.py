"""Nothing of a URL but its scheme, host and port is ever shown. Nothing here opens a connection."""

import logging
import traceback
from pathlib import Path, PureWindowsPath

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

import sportlens
from sportlens.cli import app
from sportlens.core.messages import log
from sportlens.core.urls import holds_url, redacted, without_secrets
from sportlens.store.stream_names import stream_names

FORMS = [
    "rtsp://s3cr3t:{}@127.0.0.1:1/cam1",
    "FTP://s3cr3t user:{}@127.0.0.1:1",
    "rtsp://127.0.0.1:1/live/{}",
    "https://127.0.0.1:1/{}/index.m3u8",
    "git+ssh://127.0.0.1:1/a.m3u8?token={}",
    "srt://[::1]:9?passphrase={}",
    "s3://127.0.0.1#{}",
]
URLS = [form.format("my s3cr3t'/s3cr3t") for form in FORMS]
COMMANDS = typer.main.get_command(app).commands


@given(st.text("abY19/\\?#@:%=&'\" ,.;é\n)", max_size=6))
def test_no_secret_is_shown_wherever_it_stands(odd):
    for form in [*FORMS, "user:{}@host/cam1", "host/live/user/{}/12.ts"]:
        url = form.format(f"s3cr3t{odd}s3cr3t")
        assert "s3cr3t" not in redacted(url)
        if form in FORMS:
            assert "s3cr3t" not in str(sportlens.UnreadableError(str(Path(url)), "it is missing"))
        if form in FORMS[:2] or (form in FORMS and len(odd.split()) < 2 and odd == odd.strip()):
            for shown in (url, repr(url), Path(url).absolute(), PureWindowsPath(url)):
                message = without_secrets(f"{shown}: no such file")
                assert "s3cr3t" not in message and message.endswith(": no such file")


def test_the_rest_of_a_message_is_kept():
    assert redacted("RTSP://user:pw@host:554/cam1?x=1") == "rtsp://host:554"
    for text in ("Serving s at http://[::1]:80", "The webhook http://a.b failed: 5", "C:\\a/b.jpg"):
        assert without_secrets(text) == text
    assert without_secrets("'http://a/x y' is wrong; stop") == "'http://a' is wrong; stop"
    assert without_secrets("'http://a/x y', ftp://u:p w@b/z. Go") == "'http://a', ftp://b. Go"


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_no_argument_or_option_shows_a_url_or_makes_a_file_of_it(run, command):
    options = [name for p in COMMANDS[command].params for name in p.opts] if command else []
    options = {name for name in options if name.startswith("-")} - {"--token", "--ray"}
    for url in [*URLS, "admin:s3cr3t@127.0.0.1/1"]:
        tries = [[url], ["x", url], ["--", url], [f"--nothing={url}"], [f"-{url}"], [f"--{url}"]]
        for option in options:
            tries += [[option, url], [f"{option}={url}"], [option + url]]
        for arguments in tries:
            result = run(*command.split(), *arguments, *["missing.toml"] * (command == "watch"))
            assert result.status and "s3cr3t" not in result.out + result.err, arguments
    assert not list(Path().iterdir())


@pytest.mark.parametrize("url", URLS)
def test_exceptions_and_their_causes_hold_no_secret(small_model, url):
    model = sportlens.load(small_model)
    for call in (
        lambda: model.predict(url),
        lambda: model.predict(Path(url)),
        lambda: model.predict(sportlens.Span(url, 1, 2)),
        lambda: sportlens.timeline(url, model),
        lambda: sportlens.load(url),
        lambda: sportlens.zero_shot(backbone=url),
        lambda: sportlens.read_labels(url),
        lambda: sportlens.train(url, "model"),
        lambda: sportlens.evaluate(model, url),
        lambda: sportlens.audit(url),
        lambda: sportlens.index(url),
        lambda: sportlens.review(url, "labels.csv"),
        lambda: sportlens.identify(url, url),
        lambda: sportlens.references(add=url),
        lambda: sportlens.references(remove=url),
        lambda: sportlens.references(add="a.mp4", store=url),
        lambda: sportlens.watch(f"x{url}", model),
    ):
        with pytest.raises(sportlens.SportlensError) as raised:
            call()
        error = raised.value
        assert "s3cr3t" not in f"{traceback.format_exception(error)} {error!r} {vars(error)}"


def test_a_folder_whose_name_ends_in_a_colon_is_no_url():
    Path("Final:").mkdir()
    assert not any(map(holds_url, ["Final:/new.csv", "12:30@court.csv", "C:\\a", "camera:0"]))


def test_a_programs_own_log_handler_gets_no_secret(monkeypatch):
    handler, records = logging.Handler(), []
    handler.emit = records.append
    monkeypatch.setattr(log, "handlers", [handler])
    log.error("%s: it is missing", URLS[0])
    assert "s3cr3t" not in str(vars(records[0]))


def test_names_are_distinct_and_depend_neither_on_the_list_nor_on_the_password():
    urls = [f"rtsp://127.0.0.1/{end}" for end in ("s3cr3t1", "s3cr3t2", "a?s3cr3t=1", "a?s3cr3t=2")]
    streams = [("", url) for url in [*urls, "rtsp://u:a@127.0.0.1/a", "rtsp://u:b@127.0.0.1/a"]]
    streams += [(f"at {url}", url) for url in urls]
    names = stream_names(streams, b"key")
    assert len(set(names)) == len(names) and "s3cr3t" not in str(names)
    assert names == stream_names(streams[::-1], b"key")[::-1]
    assert names[:4] == [stream_names([stream], b"key")[0] for stream in streams[:4]]
    assert stream_names(streams[4:5], b"key") == stream_names(streams[5:6], b"key")
    assert not set(names) & set(stream_names(streams, b"another store's key"))
