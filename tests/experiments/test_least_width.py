from helpers.experiments import check_report, run_experiment


def test_least_width_bowl_in_one_input_needs_two_relu_units(store):
    options = {"inputs": 1, "outputs": [1], "widths": [1, 2], "activations": ["relu"], "skips": [False], "depth": 4}
    options |= {"size": 200, "steps": 3000, "lm_steps": 5, "tolerance": 0.2}
    tables = run_experiment("least_width", store, **options)
    assert (tables["summary"][["least_width", "threshold_low", "threshold_high"]] == 2).all(axis=None)
    check_report("least_width", tables, **options)
