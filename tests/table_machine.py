"""Random work on one review's table, held against a plain list of rows.

Two tabs edit, undo and redo, each from its own and perhaps outdated view. A spreadsheet opens the
table, edits it and saves it at any later time. The server restarts. There are few times and few
values, so that rows often meet and look alike.
"""

import csv
import io
import random

from review_tab import TABLE, Tab, open_session

from sportlens import UsageError

TIMES = [1.5, 2, 2.267, 3, 7.04, 12]
VALUES = {
    "label": ["hit", "=lob", 'a;b,"c"', "扣杀"],
    "player": ["", "near"],
    "stroke": ["", "1-2"],
}
FIELDS = ("time", *VALUES)


def read_file():
    """Read the table as a spreadsheet does. A row is its filled cells."""
    text = TABLE.read_text("utf-8-sig") if TABLE.exists() else ""
    separator = ";" if ";" in text.partition("\n")[0] else ","
    rows = list(csv.DictReader(io.StringIO(text), delimiter=separator))
    assert all(row.pop("path") == "a.mp4" for row in rows)
    rows = [{name: cell.removeprefix("'") for name, cell in row.items() if cell} for row in rows]
    return [row | {"time": float(row["time"].replace(",", "."))} for row in rows]


def shown(row):
    return {name: row[name] for name in FIELDS if name in row}


def of_tag(tag):
    return tag.values | {"time": tag.start}


def in_order(rows):
    return sorted(sorted((name, str(cell)) for name, cell in row.items()) for row in rows)


def with_cell(row, name, value):
    return {key: cell for key, cell in (row | {name: value}).items() if cell}


class Machine:
    def __init__(self, seed):
        for path in TABLE.parent.glob("labels.csv*"):
            path.unlink()
        self.random, session = random.Random(seed), open_session(tags=["stroke"])
        self.tabs, self.views = [Tab(session), Tab(session)], [[], []]
        self.rows = {}  # This is the plain list, by each row's id.
        self.changes = {}  # By each change's id, it has each row's state before and after.
        self.sheet, self.count = None, 0

    def run(self, steps=16):
        actions = 3 * [self.add, self.edit, self.undo] + 2 * [self.move, self.save, self.open]
        for _ in range(steps):
            self.number = self.random.randrange(2)
            self.tab = self.tabs[self.number]
            if self.random.random() < 0.8:
                self.views[self.number] = self.tab.state["tags"]
            self.random.choice([*actions, self.delete, self.redo, self.rename, self.restart])()
            assert in_order(read_file()) == in_order(self.rows.values())
            tags = {tag.id: of_tag(tag) for tag in self.tab.state["tags"]}
            assert tags == {id: shown(row) for id, row in self.rows.items()}

    def attempt(self, action, changed):
        """`changed` has the new state of each row, or is None if the action must be refused."""
        order = [tag.id for tag in self.tab.state["tags"]]
        try:
            action()
        except UsageError:
            assert changed is None
            return
        assert changed is not None
        steps = {id: (self.rows.get(id), row) for id, row in changed.items()}
        self.record({id: pair for id, pair in steps.items() if pair[0] != pair[1]})
        now = [tag.id for tag in self.tab.state["tags"]]
        assert [id for id in order if id in now] == [id for id in now if id in order]

    def record(self, steps):
        self.changes[self.tab.session.notes.history[-1].id] = steps
        rows = self.rows | {id: after for id, (_, after) in steps.items()}
        self.rows = {id: row for id, row in rows.items() if row}

    def some_value(self):
        name = self.random.choice(list(VALUES))
        return name, self.random.choice(VALUES[name])

    def add(self):
        row = with_cell({"label": "hit"}, *self.some_value())
        time_s, self.count = float(self.random.choice(TIMES)), self.count + 1
        is_there = row | {"time": time_s} in map(shown, self.rows.values())
        id = f"row {self.count}"
        self.attempt(
            lambda: self.tab.add(time_s, id=id, **row),
            None if is_there else {id: row | {"time": time_s}},
        )

    def change(self, name, value):
        if not self.views[self.number]:
            return
        tag = self.random.choice(self.views[self.number])
        row, seen = self.rows.get(tag.id), of_tag(tag).get(name, "")
        changed = row and {tag.id: with_cell(row, name, value) if seen != value else row}
        if row and seen != value and row.get(name, "") != seen:
            changed = None
        self.attempt(lambda: self.tab.edit(tag, **{name.replace("time", "start"): value}), changed)

    def edit(self):
        self.change(*self.some_value())

    def move(self):
        self.change("time", float(self.random.choice(TIMES)))

    def delete(self):
        for tag in self.random.sample(own := self.views[self.number], min(len(own), 1)):
            is_seen = tag.id not in self.rows or shown(self.rows[tag.id]) == of_tag(tag)
            self.attempt(lambda tag=tag: self.tab.delete(tag), {tag.id: None} if is_seen else None)

    def rename(self):
        old, new = self.random.sample(VALUES["label"], 2)
        changed = {id: row | {"label": new} for id, row in self.rows.items() if row["label"] == old}
        self.attempt(lambda: self.tab.send(rename=("label", old, new)), changed)

    def undo(self, is_redo=False):
        if stack := self.tab.undone if is_redo else self.tab.done:
            steps = self.changes[stack[-1]]
            is_intact = all(self.rows.get(id) == after for id, (_, after) in steps.items())
            changed = {id: before for id, (before, _) in steps.items()}
            self.attempt(lambda: self.tab.undo(is_redo), changed if is_intact else None)

    def redo(self):
        self.undo(is_redo=True)

    def restart(self):
        session = open_session()
        for tab in self.tabs:
            tab.session = session

    def open(self):
        self.sheet = dict(self.rows)

    def save(self):
        """Save the spreadsheet, with a change of its own. Then bring back what that has lost."""
        if self.sheet is None:
            return
        wanted, self.count = dict(self.rows), self.count + 1
        times = [row["time"] for row in self.sheet.values()]
        alone = [id for id, row in self.sheet.items() if times.count(row["time"]) == 1]
        # A tag that was made again, alike in every cell, cannot be told from the first.
        for id, (_, row) in (step for steps in self.changes.values() for step in steps.items()):
            alone = [own for own in alone if own == id or self.sheet[own] != row]
        name = self.random.choice(
            ["remark", "new row", "sort", *["label"] * (self.sheet == wanted)]
        )
        if name == "new row":
            id = f"sheet {self.count}"
            self.sheet[id] = wanted[id] = {"time": 13 + self.count / 8, "label": id}
        elif name == "sort":
            self.sheet = dict(self.random.sample(list(self.sheet.items()), len(self.sheet)))
        elif alone:
            id, cell = self.random.choice(alone), {name: f"typed {self.count}"}
            self.sheet[id] = self.sheet[id] | cell
            wanted |= {id: wanted[id] | cell} if id in wanted else {}
        self.tab.send(forget=[each["id"] for each in self.tab.state["outside"]])
        self.record({})
        self.write_sheet()
        if self.random.random() < 0.3:
            self.restart()
        saved = self.with_ids()
        self.tab.restore_accidents()
        self.rows = self.with_ids()
        self.record(
            {
                id: (saved.get(id), self.rows.get(id))
                for id in saved | self.rows
                if saved.get(id) != self.rows.get(id)
            }
        )
        assert in_order(self.rows.values()) == in_order(wanted.values())
        # Of rows that are alike in every cell, either may have either id.
        free = dict(saved)
        ids = {
            own: own for own, row in self.sheet.items() if free.get(own) == row and free.pop(own)
        }
        for own in (own for own in self.sheet if own not in ids):
            ids[own] = next(id for id, row in free.items() if row == self.sheet[own])
            del free[ids[own]]
        self.sheet = {ids[own]: row for own, row in self.sheet.items()}

    def with_ids(self):
        return dict(zip((tag.id for tag in self.tab.state["tags"]), read_file(), strict=True))

    def write_sheet(self):
        separator, rows = self.random.choice(",;"), list(self.sheet.values())
        header = list({"path", "time", "label"}.union(*rows))
        header = self.random.sample(sorted(header), len(header))
        with TABLE.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, header, delimiter=separator)
            writer.writeheader()
            for row in rows:
                time = f"{row['time']:g}".replace(".", "," if separator == ";" else ".")
                writer.writerow(row | {"path": "a.mp4", "time": time})
