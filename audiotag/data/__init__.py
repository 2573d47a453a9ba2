"""The clip table, its splits, and the store of decoded waveforms."""
