defaults:
  - gam_mel_cqt
  - _self_

spectrograms: [gammatone]
