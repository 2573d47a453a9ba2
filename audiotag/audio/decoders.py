"""Decodes a file by its content, to its true end, whatever its name or its header claims.

FFmpeg reads every format. Uncompressed audio and Ogg go to libsndfile, because FFmpeg takes twenty
times as long to open a WAV file, and drops the end of some Ogg files.
"""

import io
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import soundfile

BLOCK_VALUES = 1 << 19
UNCOMPRESSED_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd", b"caff")
BIG_ENDIAN_FORMATS = ("AIFF", "AU", "CAF")
OGG_STREAM_START = re.compile(b"OggS\x00\x02")
OGG_HOLE = re.compile("reports a hole|Corrupted bitstream")  # in libsndfile's log
# How libsndfile's log gives a size that the header states, and the size that the file has.
WRONG_SIZE = re.compile(
    r"^\s*(?:data|SSND|riff|Riff size|Data Size) *: (\d+) \(should be (\d+)\)", re.M
)
# A recorder that streams writes a size of about 2 or 4 GiB, meaning "unknown".
UNKNOWN_SIZES = (range(0x7F000000, 0x80001000), range(0xFFFFF000, 0x100000000))
TAG_SIGNATURES = (b"ID3", b"TAG", b"APETAGEX", b"LIST")
PADDING_BYTES = 64  # so few bytes after the audio are not more audio
# In seconds. Timestamps are rounded, and a stated length may include the encoder's padding.
SHORTEST_GAP, LONGEST_GAP, LENGTH_TOLERANCE = 0.02, 600, 0.25
WITHOUT_TIMESTAMPS = ("mp3", "aac")
SKIPPED = "has damaged parts, which were skipped"
STOPPED = "is damaged, and was read only up to the damage"


class DecodingError(Exception):
    """Its message completes a sentence that starts with the file's name."""


class Block(NamedTuple):
    rate: int
    waveform: np.ndarray  # (channels, samples)


@dataclass
class Findings:
    """What decoding learns about a file, besides its samples."""

    stated_samples: int = 0  # according to the header, which may be wrong
    notes: list[str] = field(default_factory=list)
    is_incomplete: bool = False

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def note_loss(self, text: str) -> None:
        """Notes that part of the audio is missing."""
        self.is_incomplete = True
        self.note(text)

    def note_unread(self, size: int) -> None:
        self.note_loss(f"has {size:,} bytes after its stated end, which were not read")


def decode(file: io.FileIO, findings: Findings) -> Iterator[Block]:
    signature = file.read(4)
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise DecodingError("is empty")
    if signature == b"OggS" or signature in UNCOMPRESSED_SIGNATURES:
        read = _ogg if signature == b"OggS" else _uncompressed
        blocks = read(file, size, findings)
        try:
            first = next(blocks)
        except (soundfile.LibsndfileError, StopIteration):
            findings.notes.clear()  # the container holds something that only FFmpeg knows
        else:
            yield first
            try:
                yield from blocks
            except soundfile.LibsndfileError:
                findings.note_loss(STOPPED)
            return
    file.seek(0)
    yield from _ffmpeg(file, size, findings)


class _Span(io.RawIOBase):
    """A range of a file's bytes, which can be read like a whole file."""

    def __init__(self, file: io.FileIO, start: int, stop: int) -> None:
        self.file, self.start, self.stop = file, start, stop

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = (self.start, self.file.tell(), self.stop)[whence]
        return self.file.seek(max(self.start, origin + offset)) - self.start

    def readinto(self, buffer: Any) -> int:
        return self.file.readinto(memoryview(buffer)[: max(0, self.stop - self.file.tell())])


def _open(file: io.FileIO, start: int, stop: int, **raw_format: Any) -> soundfile.SoundFile:
    is_whole = start == 0 and stop == file.seek(0, io.SEEK_END)
    file.seek(start)
    source = file.fileno() if is_whole else _Span(file, start, stop)  # a descriptor is faster
    return soundfile.SoundFile(source, closefd=False, **raw_format)


def _blocks(sound: soundfile.SoundFile) -> Iterator[Block]:
    length = BLOCK_VALUES // sound.channels
    while len(samples := sound.read(length, dtype="float32", always_2d=True)):
        yield Block(sound.samplerate, samples.T)


def _ogg(file: io.FileIO, size: int, findings: Findings) -> Iterator[Block]:
    """An Ogg file may be a chain of streams, of which libsndfile would read only the first."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        starts = [match.start() for match in OGG_STREAM_START.finditer(content)]
    seconds = 0.0
    for start, stop in pairwise([*starts, size]):
        with _open(file, start, stop) as sound:
            findings.stated_samples, samples = sound.frames, 0
            at_opening = len(sound.extra_info)
            for block in _blocks(sound):
                # libsndfile would skip the damage, and then read what follows it a second time.
                if OGG_HOLE.search(sound.extra_info, at_opening):
                    findings.note_loss(SKIPPED)
                    file.seek(0)
                    yield from _after(seconds, _ffmpeg(file, size, findings))
                    return
                samples += block.waveform.shape[1]
                seconds += block.waveform.shape[1] / block.rate
                yield block
            log = sound.extra_info
            if "lacks an end-of-stream bit" in log and "Junk after the last page" in log:
                findings.note_loss("is cut short, and was read up to the cut")
            elif samples < sound.frames:
                findings.note_loss(SKIPPED)


def _after(seconds: float, blocks: Iterator[Block]) -> Iterator[Block]:
    """The blocks without their first `seconds`."""
    for rate, waveform in blocks:
        if (skipped := max(0, round(seconds * rate))) < waveform.shape[1]:
            yield Block(rate, waveform[:, skipped:])
        seconds -= waveform.shape[1] / rate


def _uncompressed(file: io.FileIO, size: int, findings: Findings) -> Iterator[Block]:
    with _open(file, 0, size) as sound:
        if sound.subtype.startswith("MPEG"):
            return
        _check_log(sound.extra_info, findings)
        findings.stated_samples = sound.frames
        yield from _blocks(sound)
        end = _after_metadata(file, file.tell(), size)
    if size - end >= PADDING_BYTES:
        yield from _beyond_the_header(file, end, size, sound, findings)


def _check_log(log: str, findings: Findings) -> None:
    if "wavlike_analyze : detection failed" in log:
        raise DecodingError("does not say how its 24-bit samples are packed; save it again as WAV")
    for stated, present in WRONG_SIZE.findall(log):
        if int(present) < int(stated) and not any(int(stated) in s for s in UNKNOWN_SIZES):
            findings.note_loss("is shorter than its header says, and was read to its end")


def _read_at(file: io.FileIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def _after_metadata(file: io.FileIO, audio_end: int, size: int) -> int:
    """Where the chunks and tags that follow the audio end. Without any, that is `audio_end`."""
    end, signature = audio_end, _read_at(file, 0, 4)
    while size - end >= PADDING_BYTES:
        head = _read_at(file, end, 32)
        padding = min(7, len(head) - len(head.lstrip(b"\0")))  # chunks are aligned
        head, start = head[padding:], end + padding
        if head.startswith(signature):  # another file was appended to this one
            return start
        lengths = {
            b"riff": int.from_bytes(head[16:24], "little"),
            b"caff": 12 + int.from_bytes(head[4:12]),
            b"RIFX": 8 + int.from_bytes(head[4:8]),
            b"FORM": 8 + int.from_bytes(head[4:8]),
        }
        length = lengths.get(signature, 8 + int.from_bytes(head[4:8], "little"))
        if re.fullmatch(rb"[\w ]{4}", head[:4]) and 8 <= length <= size - start:
            end = start + length
        elif head.startswith(TAG_SIGNATURES):
            return size
        else:
            break
    return end


def _beyond_the_header(
    file: io.FileIO, start: int, size: int, sound: soundfile.SoundFile, findings: Findings
) -> Iterator[Block]:
    """Reads samples past the stated end. A recorder that loses power leaves too small a size."""
    file.seek(start)
    if not any(chunk.strip(b"\0") for chunk in iter(lambda: file.read(1 << 16), b"")):
        return  # only zeros: space that was reserved and never used
    is_joined = _read_at(file, start, 4) in UNCOMPRESSED_SIGNATURES
    if is_joined or not re.fullmatch(r"PCM_.*|FLOAT|DOUBLE|[AU]LAW", sound.subtype):
        findings.note_unread(size - start)
        return
    endian = sound.endian
    if endian == "FILE":
        endian = "BIG" if sound.format in BIG_ENDIAN_FORMATS else "LITTLE"
    layout = {"samplerate": sound.samplerate, "channels": sound.channels, "endian": endian}
    with _open(file, start, size, format="RAW", subtype=sound.subtype, **layout) as rest:
        findings.note("is longer than its header says, and was read to its end")
        findings.stated_samples += rest.frames
        yield from _blocks(rest)


def _ffmpeg(file: io.FileIO, size: int, findings: Findings) -> Iterator[Block]:
    import av

    # FFmpeg gets only a descriptor. It cannot guess from the name, or open a playlist's files.
    options = {"fd": str(file.fileno()), "protocol_whitelist": "fd"}
    try:
        with av.open("fd:", options=options) as container:
            streams = [stream for stream in container.streams.audio if stream.codec_context]
            if not streams:
                raise DecodingError("holds no audio that can be decoded")
            if len(streams) > 1:
                findings.note(f"has {len(streams)} audio tracks, of which the first was read")
            yield from _read_stream(container, streams[0], size, findings)
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise DecodingError(f"cannot be read as audio ({cause})") from None


def _read_stream(container: Any, stream: Any, size: int, findings: Findings) -> Iterator[Block]:
    import av

    rate, seconds = stream.codec_context.sample_rate, 0.0
    stated = (stream.duration or 0) * (stream.time_base or 0)
    if container.format.name == "caf":  # its duration follows from the file's size
        stated = max(stated, stream.frames / max(rate, 1))
    findings.stated_samples = int(stated * rate) or (container.duration or 0) * rate // av.time_base
    if len(container.streams) == 1:  # a video may be longer than its sound
        stated = findings.stated_samples / max(rate, 1)
    frames = _with_gaps_filled(_frames(container, stream, size, findings), findings)
    # Files that were joined may change their rate, channels or sample format halfway.
    for (rate, channels, _), same_format in groupby(frames, _format_of):
        convert = av.AudioResampler("flt", frame_size=BLOCK_VALUES // 8 // channels)
        for frame in chain(same_format, [None]):
            for block in convert.resample(frame):
                seconds += block.samples / rate
                yield Block(rate, block.to_ndarray().reshape(-1, channels).T)
    # Without a header, which also gives a start time, an MP3's or AAC's length is an estimate.
    is_estimate = container.format.name in WITHOUT_TIMESTAMPS and not stream.start_time
    tolerance = SHORTEST_GAP if container.format.name == "flac" else LENGTH_TOLERANCE
    if not is_estimate and seconds < stated - tolerance:
        findings.note_loss(f"holds {seconds:.2f} s, where its header says {float(stated):.2f} s")


def _format_of(frame: Any) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name + frame.layout.name


def _frames(container: Any, stream: Any, size: int, findings: Findings) -> Iterator[Any]:
    import av

    read_up_to = 0
    try:
        for packet in container.demux(stream):
            read_up_to = max(read_up_to, (packet.pos or 0) + packet.size)
            try:
                yield from packet.decode()
            except av.FFmpegError:
                if container.format.name in WITHOUT_TIMESTAMPS:
                    findings.note_loss(f"{SKIPPED}, so later sounds may come too early")
                else:
                    findings.note_loss(SKIPPED)
    except av.FFmpegError:
        findings.note_loss(STOPPED)
    # An index or a tag may follow the audio, but is much smaller than it.
    if len(container.streams) == 1 and size - read_up_to > max(0.1 * size, 1 << 14):
        findings.note_unread(size - read_up_to)


def _with_gaps_filled(frames: Iterator[Any], findings: Findings) -> Iterator[Any]:
    """Replaces lost packets with silence, so that later sounds keep their times."""
    import av

    expected = None  # in seconds
    for frame in frames:
        time = frame.time
        if time is not None and expected and SHORTEST_GAP < time - expected < LONGEST_GAP:
            findings.note_loss("has gaps, which were filled with silence")
            samples = round((time - expected) * frame.sample_rate)
            silence = av.AudioFrame("flt", frame.layout, samples)
            silence.sample_rate = frame.sample_rate
            silence.planes[0].update(bytes(silence.planes[0].buffer_size))
            yield silence
        start = expected if time is None else time
        expected = None if start is None else start + frame.samples / frame.sample_rate
        frame.pts = None  # or the resampler would fill the same gap again
        yield frame
