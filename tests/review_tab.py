"""Stands in for one tab of the review page, and talks to a session with no server between."""

from dataclasses import replace
from pathlib import Path

from sportlens.tagging.rows import new_id
from sportlens.tagging.session import Session
from sportlens.tagging.tags import Change, Tag

TABLE = Path("labels.csv")


def open_session(**label_options):
    return Session(TABLE, {Path("a.mp4"): 20}, label_options)


class Tab:
    def __init__(self, session):
        self.session, self.done, self.undone = session, [], []

    @property
    def state(self):
        return self.session.state()

    def at(self, start):
        [tag] = [tag for tag in self.state["tags"] if abs(tag.start - start) < 1e-3]
        return tag

    def send(self, **parts):
        self.session.apply(change := Change(id=new_id(), **parts))
        self.done.append(change.id)

    def add(self, start, end=None, video="a.mp4", id=None, **values):
        tag = Tag(id or new_id(), video, start, end, {"label": "hit"} | values)
        self.send(edits=[(None, tag)])
        return tag

    def edit(self, tag, start=None, end=None, **values):
        values = {field: value for field, value in (tag.values | values).items() if value}
        after = replace(tag, start=start or tag.start, end=end or tag.end, values=values)
        self.send(edits=[(tag, after)])

    def delete(self, tag):
        self.send(edits=[(tag, None)])

    def undo(self, is_redo=False):
        source, target = (self.undone, self.done) if is_redo else (self.done, self.undone)
        self.session.apply(change := Change(id=new_id(), undo=source.pop()))
        target.append(change.id)

    def propose(self, *starts, video="a.mp4", **values):
        own = [
            Tag(new_id(), video, start, None, {"label": "hit"} | values, 0.5) for start in starts
        ]
        self.session.propose(video, own, "moments")

    def restore_accidents(self):
        self.send(restore=[each["id"] for each in self.state["outside"] if each["is_accident"]])
