"""Run keys, the run store, training jobs and device selection.

A `Job` takes any list of `RunSet`s. It finds the finished runs in the store, trains the rest, and saves every 20 s.
Checkpoints are in the store, because Snakemake deletes a failed job's outputs.

`early_stopping` removes from a stack the nets that diverged, stopped improving, or are provably dead.
`device_self_test` checks and times a GPU, `device_selection` finds the devices that can train a set of runs, and
`dispatch` moves a job between its core and a GPU.
"""
