# Selected by model=pretrained.
_target_: audiotag.models.pretrained.encoder.Encoder
sr: 16000
name: ${model.name}
stored: null  # in a model file, the encoder itself
