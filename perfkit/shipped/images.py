"""An image file as a model's input."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import Array, InputType, Shape

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def read_image(path: Path, name: str, shape: Shape, dtype: str) -> Array:
    """The image is stretched to the input's size, and repeated over its batch.

    A float input gets values in 0…1, normalised as for ImageNet if in colour; uint8 gets pixels.
    """
    kind, is_float = InputType(shape, dtype), np.dtype(dtype).kind == "f"
    channels_first = len(shape) == 4 and shape[1] in (1, 3)
    channels_last = len(shape) == 4 and shape[3] in (1, 3)
    if not (channels_first or channels_last) or not (is_float or dtype == "uint8"):
        raise PerfkitError(f"the input {name!r} is {kind}, not an image; give an .npy or .npz file")
    _, channels, height, width = (
        shape[i] for i in ((0, 1, 2, 3) if channels_first else (0, 3, 1, 2))
    )
    pixels = _pixels(path, "RGB" if channels == 3 else "L", (width, height))
    if is_float:
        pixels = pixels / 255
        if channels == 3:
            pixels = (pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.broadcast_to(pixels.transpose(2, 0, 1) if channels_first else pixels, shape)


def _pixels(path: Path, mode: str, size: tuple[int, int]) -> Array:
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # Pillow would clip these, not scale them.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            resized = image.convert(mode).resize(size, Image.Resampling.BILINEAR)
            return np.atleast_3d(np.asarray(resized))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise PerfkitError(
            f"cannot read {path} as an image ({error}); give a whole image, an .npy or an .npz file"
        ) from None
