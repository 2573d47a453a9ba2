import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audiotag import UserError
from audiotag.audio.waveforms import cut_windows, from_array, window_starts
from tests.helpers import noise


def test_arrays_in_either_order_and_as_pcm():
    pcm = np.array([[0, 16384, -32768], [8192, 0, 0]], np.int16)
    for array in (pcm, pcm.T, pcm / 32768):
        np.testing.assert_array_equal(from_array(array), [[0, 0.5, -1], [0.25, 0, 0]])
    with pytest.raises(UserError, match="shaped"):
        from_array(np.zeros((1, 2, 3)))


@pytest.mark.parametrize(
    ("samples", "starts"),
    [(1, [0]), (100, [0]), (104, [0]), (105, [0, 5]), (250, [0, 100, 150]), (302, [0, 100, 200])],
)
def test_clip_starts(samples, starts):
    assert window_starts(samples, 100) == starts


@given(st.integers(1, 5000), st.integers(1, 500))
def test_clips_cover_all_but_a_tiny_tail_and_never_overrun(samples, clip):
    covered = np.zeros(samples, bool)
    for start in window_starts(samples, clip):
        assert start == 0 or start + clip <= samples
        covered[start : start + clip] = True
    assert (~covered).sum() < 0.05 * clip


@given(st.integers(1, 900), st.integers(1, 200), st.lists(st.integers(0, 900), max_size=6))
def test_clips_do_not_depend_on_how_a_recording_arrives(samples, clip, cuts):
    waveform = noise(2, samples)
    found = cut_windows(np.split(waveform, sorted(cuts), axis=1), clip, channels=2)
    padded = np.pad(waveform, [(0, 0), (0, clip)])
    expected = [padded[:, start : start + clip] for start in window_starts(samples, clip)]
    np.testing.assert_array_equal([samples for _, _, samples in found], expected)
