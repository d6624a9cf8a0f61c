"""The encoder of a model of moments. It gives the features of the moments that it finds."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import ValidationError

from sportlens.athletes.rallies import FEATURE_COUNT, Moment
from sportlens.athletes.selection import find_athletes, video_athletes
from sportlens.athletes.steps import RATE, WORKING_SIDE
from sportlens.athletes.tracks import Track
from sportlens.core.arrays import Floats
from sportlens.core.errors import ModelError
from sportlens.core.messages import log
from sportlens.core.options import Runtime
from sportlens.core.parallel import batched
from sportlens.core.progress import Advance
from sportlens.core.settings import first_problem
from sportlens.core.storage import file_state
from sportlens.media.clips import Source, Span, open_clip
from sportlens.model.encoder import Encoder, IsClear
from sportlens.model.gate import Gate
from sportlens.model.head_file import gate_from
from sportlens.model.spotter import (
    Curves,
    Spotted,
    SpotterSettings,
    choose_moments,
    describe,
    run_networks,
    tag_values,
)
from sportlens.networks.backbone import Backbone
from sportlens.networks.pose import PoseNetwork
from sportlens.networks.temporal import Weights

SCENE_STEPS = 10 * RATE  # one look at the scene serves an athlete's moments for this long


class MomentEncoder:
    """A moment counts only in a scene like those of the training, which `scenes` encodes."""

    name = "moments-1"
    runtime = Runtime()
    has_quick_pass = False
    batch_size = 2

    def __init__(self, backbone: Backbone, scenes: Encoder | None) -> None:
        assert backbone.pose
        self.backbone, self.scenes, self.pose = backbone, scenes, PoseNetwork(backbone.pose)
        self._last: tuple[object, dict[Track, Curves], list[Spotted]] | None = None
        self._one_video = threading.Lock()

    @cached_property
    def settings(self) -> SpotterSettings:
        try:
            return SpotterSettings.model_validate(self.backbone.config)
        except ValidationError as error:
            raise ModelError(f"{self.backbone.folder}: {first_problem(error)}") from error

    def spot(self, path: Path, advance: Advance = lambda _: None) -> list[Spotted]:
        """Find every moment in a video, in the order of time."""
        return self._analysed(path, advance)[1]

    def tags(self, spotted: Spotted) -> dict[str, str]:
        return tag_values(self.settings, self._tensors, spotted.features)

    def prepare(self, source: Source) -> Floats:
        """Describe a clip's likeliest moment. A span is seen within its whole video."""
        with open_clip(source, WORKING_SIDE) as clip:
            first, end = clip.start_s * RATE, clip.end_s * RATE
            file = source.path if isinstance(source, Span) else source
            if isinstance(file, str | os.PathLike):
                curves, found = self._analysed(Path(file))
            else:
                curves, found = self._found(file, find_athletes(self.pose, clip))
        if inside := [each for each in found if first - 1 <= each.moment.step <= end + 1]:
            return with_flag(max(inside, key=lambda each: each.chance).features, is_found=True)
        # With no moment there the answer is unknown, but the best class is still of use.
        steps = [
            (float(curves[track].chances[step - track.first]), Moment(step, track))
            for track in curves
            for step in range(max(int(first), track.first), min(int(end) + 1, track.end))
        ]
        if not steps:
            width = len(self._networks[0]["out bias"]) - 1 + FEATURE_COUNT
            return with_flag(np.zeros(width, np.float32), is_found=False)
        [best] = describe([max(steps, key=lambda pair: pair[0])[1]], curves)
        return with_flag(best.features, is_found=False)

    def encode(self, inputs: Sequence[Floats], is_clear: IsClear | None = None) -> Floats:
        return np.stack(inputs)

    def _analysed(
        self, path: Path, advance: Advance = lambda _: None
    ) -> tuple[dict[Track, Curves], list[Spotted]]:
        """The last video is remembered, as its spans are asked about one by one."""
        key = path.resolve(), file_state(path)
        with self._one_video:
            if self._last is None and self.scenes:
                # A first use builds the network, which should not add to a long video's memory.
                self.scenes.encode([self.scenes.prepare(Image.new("RGB", (8, 8)))], lambda _: True)
            if self._last is None or self._last[0] != key:
                self._last = key, *self._found(path, video_athletes(self.pose, path, advance))
            return self._last[1:]

    def _found(
        self, source: Source, tracks: list[Track]
    ) -> tuple[dict[Track, Curves], list[Spotted]]:
        curves = run_networks(self._networks, tracks, is_sided=self.settings.is_sided)
        moments = choose_moments(curves, self.settings)
        looks: dict[int, Moment] = {}  # for each moment, the one whose scene stands for it
        look = None
        for number, moment in enumerate(moments):
            is_near = (
                look and moment.step - look.step < SCENE_STEPS and moment.track.first <= look.step
            )
            looks[number] = look = look if is_near and look else moment
        cause = "no athlete makes a known action" if tracks else "no athlete was found"
        if self.scenes and self._gate and moments:
            cause = "the scene is unlike those that the model was trained on"
            distinct = list(dict.fromkeys(looks.values()))
            features = scene_features(self.scenes, source, [each.step / RATE for each in distinct])
            passes = dict(
                zip(distinct, self._gate.passes(self._gate.evidence(features)), strict=True)
            )
            moments = [moment for number, moment in enumerate(moments) if passes[looks[number]]]
        if not moments and isinstance(source, Path):
            log.warning("%s: no moments, as %s", source, cause)
        return curves, describe(moments, curves)

    @cached_property
    def _tensors(self) -> dict[str, Floats]:
        return self.backbone.checked_tensors()

    @cached_property
    def _gate(self) -> Gate | None:
        return gate_from(self._tensors)

    @cached_property
    def _networks(self) -> list[Weights]:
        networks: dict[str, Weights] = {}
        for name, tensor in self._tensors.items():
            if name.startswith("network"):
                network, _, layer = name.partition(": ")
                networks.setdefault(network, {})[layer] = tensor
        return list(networks.values())


def with_flag(features: Floats, *, is_found: bool) -> Floats:
    """Append the value by which the head tells whether there was a moment at all."""
    return np.append(features, 1 if is_found else -1).astype(np.float32)


def scene_features(scenes: Encoder, source: Source, times_s: Sequence[float]) -> Floats:
    """Encode the whole frames at those times, which rise."""
    with open_clip(source, WORKING_SIDE) as clip:
        frames = (scenes.prepare(clip.frame_at(time_s).image) for time_s in times_s)
        return np.concatenate([scenes.encode(batch, lambda _: True) for batch in batched(frames)])
