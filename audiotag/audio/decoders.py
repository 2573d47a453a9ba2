"""libsndfile and FFmpeg. Each yields a file's (rate, channels, samples), then its blocks."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import soundfile

from audiotag.errors import UserError

BLOCK_VALUES = 1 << 19
# How libsndfile's log reports a WAV, RF64 or AIFF file that ends early.
SHORT_DATA = re.compile(r"^\s*(?:data|SSND|Riff size) : (\d+) \(should be (\d+)\)", re.MULTILINE)
# A recorder that streams writes a size of about 2 or 4 GiB, meaning "unknown".
UNKNOWN_SIZES = (range(0x7F000000, 0x80001000), range(0xFFFFF000, 0x100000000))


def libsndfile(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if problem := _problem_in(sound.extra_info):
                raise UserError(f"{path}: {problem}")
            yield sound.samplerate, sound.channels, sound.frames
            size = BLOCK_VALUES // sound.channels
            while len(block := sound.read(size, dtype="float32", always_2d=True)):
                yield block.T
            if sound.format == "FLAC" and sound.tell() < sound.frames < 1 << 62:
                raise UserError(f"{path}: cut short, before its {sound.frames} samples")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path}: cannot be read as audio ({error.error_string})") from None


def _problem_in(log: str) -> str | None:
    """libsndfile reads such files without complaint, but not rightly."""
    if short := SHORT_DATA.search(log):
        stated, present = int(short[1]), int(short[2])
        if present < stated and not any(stated in sizes for sizes in UNKNOWN_SIZES):
            return f"cut short, with {present} of its {stated} bytes of audio"
    if "lacks an end-of-stream bit" in log and "Junk after the last page" in log:
        return "cut short, in the middle of an Ogg page"
    if "wavlike_analyze : detection failed" in log:
        return "its header does not say how its 24-bit samples are packed; save it again as WAV"
    return None


def ffmpeg(path: Path) -> Iterator[Any]:
    import av

    # Only containers that hold their own audio: a playlist could name other files or hosts.
    options = {"format_whitelist": "mp3,mov,aac,matroska,asf,wav,ogg,flac"}
    try:
        with path.open("rb") as file, av.open(file, "r", options=options) as container:
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                raise UserError(f"{path}: holds no audio that can be decoded")
            stream = container.streams.audio[0]
            rate, layout = stream.codec_context.sample_rate, stream.codec_context.layout
            channels, samples = layout.nb_channels, 0
            stated = int((stream.duration or 0) * (stream.time_base or 0) * rate)
            yield rate, channels, stated or (container.duration or 0) * rate // av.time_base
            convert = av.AudioResampler("fltp", layout, rate, BLOCK_VALUES // 8 // channels)
            for frame in chain(container.decode(stream), [None]):
                for block in convert.resample(frame):
                    samples += block.samples
                    yield block.to_ndarray()
            # Without a header, which also gives a start time, an MP3's length is only a guess.
            is_stated = "mov" in container.format.name or stream.start_time
            if is_stated and samples < stated - rate / 4:
                raise UserError(f"{path}: cut short, before its {stated / rate:.1f} s")
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(f"{path}: cannot be read as audio ({cause})") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
