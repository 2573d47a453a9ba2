# Selected by model=yamnet.
_target_: audiotag.models.pretrained.yamnet_statistics.YamnetStatistics
sr: 16000
weights: ${oc.select:model.weights,null}
