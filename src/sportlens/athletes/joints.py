"""Names the joints that the record keeps, and the bones between them."""

# The pose network's landmarks that we keep: the nose, and then left and right of each pair.
LANDMARKS = [0, 7, 8, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 23, 24, 25, 26, 27, 28, 31, 32]
_PAIRS = "ear shoulder elbow wrist little_finger forefinger hip knee ankle toe".split()
JOINT_NAMES = ("nose", *(f"{side}_{name}" for name in _PAIRS for side in ("left", "right")))
"""Left and right are the athlete's own."""
NOSE = 0
EARS, SHOULDERS, ELBOWS, WRISTS, LITTLE_FINGERS, FOREFINGERS, HIPS, KNEES, ANKLES, TOES = (
    [left, left + 1] for left in range(1, len(LANDMARKS), 2)
)
MIRRORED = [NOSE, *(joint for left in range(1, len(LANDMARKS), 2) for joint in (left + 1, left))]
BONES = [
    SHOULDERS,
    HIPS,
    *(
        [upper[side], lower[side]]
        for upper, lower in [
            (SHOULDERS, ELBOWS),
            (ELBOWS, WRISTS),
            (SHOULDERS, HIPS),
            (HIPS, KNEES),
            (KNEES, ANKLES),
        ]
        for side in (0, 1)
    ),
]
