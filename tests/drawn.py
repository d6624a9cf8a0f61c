"""Media and backbones that tests make for themselves."""

import json
from pathlib import Path

import av
from rig import ffmpeg
from synthetic import draw

TINY = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
VISION = TINY | {"image_size": 32, "patch_size": 8}
# Each returns its features in another way. The number is their width.
LAYOUTS = {
    "ViTForImageClassification": (VISION, 32),
    "Dinov2Model": (VISION, 32),
    "ResNetForImageClassification": ({"hidden_sizes": [8, 24], "depths": [1, 1]}, 24),
    "PoolFormerModel": ({"hidden_sizes": [8, 8, 8, 20], "depths": [1, 1, 1, 1]}, 20),
    "CLIPModel": ({"vision_config": VISION, "text_config": TINY, "projection_dim": 12}, 12),
    "SiglipModel": ({"vision_config": VISION, "text_config": TINY}, 32),
}


def tiny_backbone(architecture, dtype=None):
    import torch  # Most tests need only the media, and these two take seconds to import.
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    kind(kind.config_class(**LAYOUTS[architecture][0])).to(dtype).save_pretrained("backbone")
    settings = {"size": {"shortest_edge": 32}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path("backbone/preprocessor_config.json").write_text(json.dumps(settings))
    return "backbone"


def still(sport, size, name, seconds=2):
    draw(sport, "train 0").resize(size).save("still.png")
    coding = "-r 10 -g 10 -bf 0 -preset ultrafast -pix_fmt yuv420p".split()
    ffmpeg("-loop", 1, "-i", "still.png", "-t", seconds, *coding, name)
    return name


def write_video(path, pictures, rate=5, display=None):
    """H.264 with B-frames, and a key frame in every twenty. `display` is (degrees, mirrored)."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(
            "libx264", rate, {"g": "20", "crf": "12", "sc_threshold": "0"}
        )
        stream.width, stream.height = pictures[0].size
        if display:
            stream.set_display_rotation(display[0], hflip=display[1])
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture.convert("RGB"))))
        container.mux(stream.encode())
