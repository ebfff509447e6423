site_name: netsize
theme:
  name: mkdocs
  highlightjs: false  # it would load from another site
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: paper/table3/rmse.md
nav:
  - Home: index.md
  - Tutorials: [tutorial-study.md, tutorial.md]
  - Guides: [own-table.md, tasks.md, predicting.md, export.md, python.md, cluster.md, snakemake.md, bounds.md]
  - Reference: [cli.md, api.md, study.md, results.md, files.md, search.md]
  - Findings: [paper.md, theory.md, benchmarks.md]
