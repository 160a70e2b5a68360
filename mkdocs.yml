site_name: Palate
site_dir: build/manual
theme:
  name: readthedocs
  highlightjs: false  # it would come from a CDN
hooks: [docs/generate.py]
exclude_docs: "*.py*"
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {show_source: false, show_root_heading: true, show_bases: false, merge_init_into_class: true}
nav:
  - Getting started: index.md
  - Guides: [guides/shop.md, guides/recipes.md, guides/music.md, guides/research.md, guides/choosing.md]
  - Serving: [files.md, moving.md, events.md, changes.md, engine.md, placements.md, search.md, features.md, service.md, console.md, browser.md, experiments.md, going-live.md, deployment.md, store.md, scale.md, capacity.md]
  - Comparing: [backtest.md, policies.md, simulation.md, models.md, evaluation.md, tuning.md, off-policy.md, ranking.md, benchmarks.md]
  - Reference: [reference/python.md, reference/settings.md, reference/commands.md, reference/routes.md, notation.md, methods.md, changelog.md]
  - Inside: [architecture.md, extending.md]
