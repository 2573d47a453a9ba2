_target_: audiotag.corpora.demo.demo_scenes.DemoScenes
training_locations: 4
clips_per_location: 2
valid_fraction: 0.1
split_seed: 0
