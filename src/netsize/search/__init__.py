"""Fit a model to one table. `fit_table.fit_table` is the entry point, and runs in the calling process.

- folds, fold_data, key_columns, time_features: the rows of each fit, and their encoding.
- model_search, lm_search, racing, pareto: the phases of the search, the elimination of candidates, and the selection.
- distillation: the teacher, the synthetic rows that it labels, and the pruned student. The student is not stored, since
  it is pruned between calls of the engine.
- refit, calibration, evaluation, learning_curve, explanation: all that follows the selection.
- operating_point, precision_recall, certificate: a classifier's threshold, its scores on rare classes, and its bound.
"""
