import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from audiotag.audio.fingerprint import Fingerprinter
from audiotag.data.relatives import find_links, find_places
from tests.helpers import call, noise, read_audio, write_encoded

RATE = 16_000
TIME = np.arange(2 * RATE) / RATE


def fingerprint(waveform, rate=RATE, blocks=1):
    fingerprinter = Fingerprinter(rate)
    for block in np.array_split(
        np.round(np.atleast_2d(waveform) * 32_768) / 32_768, blocks, axis=1
    ):
        fingerprinter.add(block.astype(np.float32))
    return fingerprinter.finish()


@given(st.integers(0, 99), st.integers(0, RATE))
def test_slices_that_share_half_are_found_with_their_shift(seed, shift):
    whole = call(300, 3, RATE, seed)
    others = [fingerprint(call(300, 2, RATE, [seed, 1]))]
    prints = [fingerprint(whole[:, : 2 * RATE]), *others, fingerprint(whole[:, shift:])]
    ((first, second, seconds),) = find_links(prints)
    assert (first, second, seconds) == (0, 2, pytest.approx(shift / RATE, abs=0.02))


def test_altered_copies_are_found(tmp_path):
    original = call(700, 3, RATE) * (1.2 + np.sin(np.arange(3 * RATE, dtype=np.float32) / 999)) / 2
    codecs = [("mp3", "libmp3lame", 32_000), ("adts", "aac", 32_000), ("ogg", "libopus", 32_000)]
    copies = [
        fingerprint(soxr.resample(original.T, RATE, 8000).T, 8000),
        fingerprint(soxr.resample(original.T, RATE, 44_100).T.repeat(2, 0), 44_100),
        fingerprint(-original / 30 + 0.05),
        fingerprint(original[:, 12_345:25_000]),
        *(
            fingerprint(read_audio(write_encoded(tmp_path / "a", original, RATE, *c)))
            for c in codecs
        ),
    ]
    for number, copy in enumerate(copies):
        assert find_links([fingerprint(original), copy]), number


def test_a_short_slice_of_a_long_recording_is_placed_in_it():
    long = noise(1, 200 * RATE)
    slices = [long[:, start * RATE :][:, : 2 * RATE] for start in (150, 21)]
    links = find_links([*map(fingerprint, slices), fingerprint(long, blocks=9)])
    starts = [place.seconds for place in find_places(3, links)]
    assert starts == pytest.approx([0, 21 - 150, -150], abs=0.02)


def mains_hum(rng):
    time = TIME + rng.random()
    hum = sum(np.sin(2 * np.pi * 50 * harmonic * time) / harmonic for harmonic in range(1, 25))
    return 0.1 * hum + rng.choice([0, 1e-4, 1e-2]) * rng.normal(size=len(TIME))


def one_call_in_other_noise(rng):
    waveform, start = 1e-3 * rng.normal(size=len(TIME)), rng.integers(len(TIME) - 4000)
    waveform[start : start + 4000] += noise(4000) * np.hanning(4000)
    return waveform


LOOK_ALIKES = {
    "silence": lambda rng: 0 * TIME,
    "dither": lambda rng: rng.integers(-1, 2, len(TIME)) / 32_768,
    "mains hum": mains_hum,
    "one tone": lambda rng: 0.2 * np.sin(2 * np.pi * (440 * TIME + rng.random())),
    "one call": one_call_in_other_noise,
    "chirps": lambda rng: (
        0.1 * np.sin(9000 * (TIME % 0.3) ** 2) + 0.003 * rng.normal(size=len(TIME))
    ),
    "other tones over one background": lambda rng: call(100 + 60 * next(PITCHES), 2, RATE),
}
PITCHES = iter(range(999))


@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_sounds_that_are_only_alike_are_not_joined(kind):
    rng = np.random.default_rng(0)
    assert not find_links([fingerprint(LOOK_ALIKES[kind](rng)) for _ in range(25)])


def test_real_slices_are_found_and_real_songs_of_one_bird_are_not_joined(real_data):
    songs = [read_audio(path) for path in sorted(real_data.glob("finch/audio/*.ogg"))[:40]]
    slices = [song[:, start:][:, :64_000] for song in songs for start in (1234, 33_234)]
    links = find_links([fingerprint(piece, 32_000) for piece in slices])
    assert all(first // 2 == second // 2 for first, second, _ in links) and len(links) >= 38
