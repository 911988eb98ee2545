"""Images, video and audio."""

import re

from loaderdoctor.record.inside import TransformStep
from loaderdoctor.record.units import shape
from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.line_code import LineCode
from loaderdoctor.stores.store import CHANGES, Advice, Store

_DECODING = r"^PIL\.(ImageFile|\w+ImagePlugin)\.|imread|imdecode|decode_(image|jpeg|png)|read_image"
_VIDEO = r"^(av|decord|torchcodec|moviepy)\.|VideoCapture|^torchvision\.io\.video"
_WIDENING = {"ToTensor", "Normalize", "ToDtype", "ConvertImageDtype"}
_SMALLER = "Store them smaller, or decode JPEG at a lower scale with Image.draft."
_SAME_FRAMES = "The frames stay the same if the seek is exact, and you store them without loss or resizing."
_ONLY_THE_CLIP = Advice(
    "Decode only the clip: seek to the key frame before it, and stop at its end. Or extract the frames once.",
    _SAME_FRAMES,
)


def _only_crops(step: TransformStep) -> bool:
    """Smaller pictures would give such a step another view, and not a cheaper one."""
    return "Crop" in step.name and "Resize" not in step.name


def _decoded_too_large(seen: Evidence) -> Advice | None:
    step = seen.shrinking
    if step is None or seen.constant or seen.step not in (None, step):
        return None
    if _only_crops(step):
        return Advice(
            f"Images of {shape(step.takes)} are decoded whole, and {step.name} keeps {shape(step.gives)}. "
            "Decode each once, and keep its pixels in memory or in a mapped file.",
            "The values stay the same.",
        )
    return Advice(
        f"Images of {shape(step.takes)} are decoded only to become {shape(step.gives)}. {_SMALLER}", CHANGES
    )


def _transform(seen: Evidence) -> Advice | None:
    step, shrinking = seen.step, seen.shrinking
    if step is None or step is shrinking:
        return _decoded_too_large(seen) if step else None
    works_on_pictures = len(step.takes or ()) > 1  # Nothing can be cropped before it is decoded.
    if shrinking and works_on_pictures and seen.transforms.index(shrinking) > seen.transforms.index(step):
        return Advice(
            f"{step.name} works on {shape(step.takes)}, and {shrinking.name} then keeps "
            f"{shape(shrinking.gives)}. Put {shrinking.name} first.",
            "A new order can change the values.",
        )
    if seen.never_varies:
        return None
    # Steps after the conversion would get whole numbers in place of floats.
    if {one.name for one in seen.transforms[seen.transforms.index(step) :]} <= _WIDENING:
        return Advice(
            "Keep the samples as uint8, and convert and normalise each batch as a whole, in the loop.",
            "The values stay the same on the CPU, and to rounding on a GPU.",
        )
    if not step.draws:
        return None
    return Advice(
        "Random transforms cannot be done ahead. torchvision's v2 transforms also take a whole batch of "
        "tensors, on the CPU or the GPU.",
        "One draw then serves the whole batch, which changes the values.",
    )


def _video(seen: Evidence) -> Advice | None:
    if _seeks(seen) > 2 or (seen.traced is None and _is_a_seek(seen.code)):
        return Advice(
            "Each seek decodes again from the last key frame. Seek once for a clip, and read on from there, "
            "dropping the frames between. Or extract the frames once, as images.",
            _SAME_FRAMES,
        )
    if seen.waste and _seeks(seen):
        return Advice(
            "The clip is sought already, but is decoded at full size from the last key frame. Encode the "
            "videos again, at the size that you train on and with more key frames (ffmpeg -vf "
            "scale=... -g 8).",
            CHANGES,
        )
    return _ONLY_THE_CLIP if seen.waste else None


def _seeks(seen: Evidence) -> float:
    """Counts the seeks in a video for each sample. A plain file's seeks cost nothing."""
    lines = seen.traced.lines if seen.traced else []
    of_a_video = (
        line for line in lines if any(re.search(_VIDEO, name) for name in (*line.names, *line.calls))
    )
    return sum(line.runs for line in of_a_video if _is_a_seek(LineCode(line.location.source)))


def _is_a_seek(code: LineCode) -> bool:
    sets_the_position = code.calls_name(r"\.set$") and code.calls_name("^CAP_PROP_POS_")
    return sets_the_position or code.calls_name(r"\.seek\w*$")


def _resampled(seen: Evidence) -> Advice | None:
    if seen.constant:
        return None
    return Advice(
        "Each sample is resampled in each epoch. Resample the files once, and store them at that rate.",
        "The values stay the same if the rate is never drawn at random, and you store them as floats.",
    )


STORES = [
    Store(
        "video",
        _VIDEO,
        typed_as="VideoCapture$|^CAP_PROP_",
        advise=_video,
        opening=r"^av\.(container\.core\.)?open$|(VideoReader|VideoDecoder)\.__init__",
        otherwise=_ONLY_THE_CLIP,
    ),
    Store(
        "resampler",
        r"^(resampy|soxr|samplerate|julius)\b|^(librosa|torchaudio|scipy\.signal)\..*[rR]esample",
        advise=_resampled,
    ),
    Store(
        "audio file",
        r"^(soundfile|wave|pydub|audioread)\.|^(librosa|torchaudio).*\.load|^scipy\.io\.wavfile",
        read_less=Advice(
            "The whole file is decoded. If you use only a piece, read only that piece, with start and frames "
            "of soundfile.read: torchaudio.load decodes all of it from 2.9 on. If you reduce all of it to "
            "features, store those once.",
            "WAV and FLAC give the same values, if you keep the dtype and the rate.",
        ),
        otherwise=Advice(
            "Decoding is the cost. Decode the files once, and store them as arrays.",
            "The values stay the same, if you keep the dtype and the rate.",
        ),
    ),
    Store(
        "image",
        _DECODING,
        typed_as=r"(imread|imdecode|\bImage\.open)$",
        advise=_decoded_too_large,
        read_less=Advice(f"Far more of each image is decoded than is used. {_SMALLER}", CHANGES),
        otherwise=Advice(
            "Decoding is the cost. Decode the images once, into an array or a mapped file, or store them at "
            "the size that you train on.",
            "Only a new size changes the values.",
        ),
        set_up_by=("ImageFolder",),
    ),
    Store("transform", r"^(torchvision\.transforms|albumentations|kornia)\.", advise=_transform),
]
