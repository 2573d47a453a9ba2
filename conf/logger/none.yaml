# Only history.csv, which every run writes. Set _target_ for any Lightning logger.
_target_: null
