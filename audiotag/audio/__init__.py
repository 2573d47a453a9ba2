"""Audio files and waveforms: finding, decoding, resampling and inspecting them."""
