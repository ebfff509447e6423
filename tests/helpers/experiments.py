from netsize.experiments.registry import import_computation, import_report, parse_experiment_config


def run_experiment(name, store=None, **options):
    """Return the tables of the experiment `name`, without the workflow."""
    config = parse_experiment_config(name, options)
    computation = import_computation(name)
    tables = computation.summarize_trials(config, computation.run_job(config, store, "cpu"), 0.95)
    assert tables.keys() == config.TABLES.keys()
    return tables


def check_report(name, tables, **options):
    """Assert that the report has no NaN in its summary, and draws every declared figure."""
    config = parse_experiment_config(name, options)
    report = import_report(name)
    assert "nan" not in str(report.build_summary(config, tables))
    assert {section.name for section in report.build_sections(config, tables)} == config.FIGURES.keys()
