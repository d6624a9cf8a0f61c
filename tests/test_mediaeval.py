from pathlib import Path
from xml.etree import ElementTree

import pytest
from synthetic_clips import draw_clip, write_clip

import sportlens
from sportlens.data.dataset import read_samples

MOVES = {"Serve Forehand Loop": "rise", "Defensive Backhand Push": "fall"}
QUICK = ["--backbone=resnet18", "--image-size=64"]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def untrimmed(number, split, moves):
    frames, actions = [], []
    for index, move in enumerate(moves):
        begin = len(frames)
        frames += draw_clip(MOVES[move], f"{number} {index}")
        shown = "Unknown" if split == "test" else move
        actions.append({"begin": str(begin), "end": str(len(frames)), "move": shown})
    write_clip(Path(f"data/videos/{number}.mp4"), frames, rate=120)
    text = "".join(
        '<action begin="{begin}" end="{end}" move="{move}"/>'.format(**a) for a in actions
    )
    write(f"data/classificationTask/{split}/{number}.xml", f"<video>{text}</video>")
    return actions


def test_2021(run):
    actions = untrimmed(1, "train", [*MOVES] * 4)
    untrimmed(2, "valid", MOVES)
    asked = untrimmed(3, "test", [*MOVES][::-1])
    untrimmed(4, "test", [*MOVES][:1])
    write("data/classificationTask/test/4.xml", "<video/>")
    _, samples = read_samples("data")
    assert [sample.split for sample in samples] == ["train"] * 8 + ["val"] * 2
    frames = [round(120 * time) for s in samples[:8] for time in (s.start_s, s.end_s)]
    assert frames == [int(action[key]) for action in actions for key in ("begin", "end")]

    assert run("train", "data", "-o", "model", *QUICK).status == 0
    assert run("predict", "data", "-m", "model", "--mediaeval", "run").status == 0
    answers = [element.attrib for element in ElementTree.parse("run/3.xml").getroot()]
    assert answers == [a | {"move": m} for a, m in zip(asked, [*MOVES][::-1], strict=True)]
    assert len(ElementTree.parse("run/4.xml").getroot()) == 0
    assert "not empty" in run("predict", "data", "-m", "model", "--mediaeval", "run").err


def test_2022(run, small_model):
    task, moves = Path("data/classificationTask"), MOVES | {"negative": "grow"}
    for split, count in (("train", 4), ("validation", 1)):
        for move, name in moves.items():
            for index in range(count):
                write_clip(task / split / move / f"{index}.mp4", draw_clip(name, f"{split}{index}"))
    for number, name in (("7", "grow"), ("12", "rise")):
        write_clip(task / "test" / f"{number}.mp4", draw_clip(name, number))
    entries = '<video name="7.mp4" class="Unknown"/><video name="12.mp4" class="Unknown"/>'
    write(task / "test.xml", f"<videos>{entries}</videos>")
    result = run("train", task, "-o", "model", *QUICK)
    assert result.status == 0 and "Passed over" not in result.err
    sportlens.mediaeval_submission(sportlens.load("model"), ".", "run")
    assert [element.attrib for element in ElementTree.parse("run/test.xml").getroot()] == [
        {"name": "7.mp4", "class": "Negative"},
        {"name": "12.mp4", "class": "Serve Forehand Loop"},
    ]
    assert "not one of MediaEval's" in run("predict", ".", "-m", small_model, "--mediaeval=b").err


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('<video><action begin="0" end="999" move="a"/></video>', "not a span within"),
        ('<video><action begin="0.5" end="3" move="a"/></video>', "whole frame numbers"),
        ('<video><action begin="0" end="3"/></video>', "has no move"),
        ('<!DOCTYPE v [<!ENTITY a "b">]><video>&a;</video>', "entities"),
        ("<video>", "not XML"),
    ],
)
def test_bad_xml_is_named(text, problem):
    untrimmed(1, "train", MOVES)
    write("data/classificationTask/train/1.xml", text)
    with pytest.raises(sportlens.DataError, match=f"1.xml: .*{problem}"):
        read_samples("data")
