_target_: audiotag.corpora.demo.demo_home.DemoHome
segments: 30
chunks_per_segment: 10
protocol: strict
valid_fraction: 0.1
split_seed: 0
