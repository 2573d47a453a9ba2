# history.csv in the run folder, which every run writes.
{}
