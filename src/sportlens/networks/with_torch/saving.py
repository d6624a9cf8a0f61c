"""Saving a fine-tuned network as a backbone."""

import shutil

from safetensors import SafetensorError
from safetensors.torch import save_file

from sportlens.core.errors import OutputError
from sportlens.core.storage import Scratch
from sportlens.networks.backbone import Backbone, weights_digest
from sportlens.networks.with_torch.network import Network, quiet_transformers


def as_backbone(network: Network, start: Backbone) -> Backbone:
    """Save `network`, which began as `start`, in a folder that lasts as long as the result."""
    temporary = Scratch()
    folder = temporary.path
    tensors = {key: value.cpu().contiguous() for key, value in network.body.state_dict().items()}
    try:
        if start.info.library != "transformers":
            shutil.copyfile(start.folder / "config.json", folder / "config.json")
            save_file(tensors, folder / "model.safetensors")
        else:
            with quiet_transformers():
                network.body.save_pretrained(folder, state_dict=tensors)
    except (OSError, SafetensorError) as error:
        raise OutputError(f"{folder}: cannot write the trained weights: {error}") from error
    info = start.info.model_copy(update={"digest": weights_digest(folder)})
    return Backbone(folder, info, temporary, pose=start.pose)
