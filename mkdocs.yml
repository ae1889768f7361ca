site_name: letup
site_description: Retries and rate limits that finish a batch at the server's limit
strict: true
hooks: [docs/site/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, src]
exclude_docs: |
  site/*.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# The hooks add the reference, from surface.txt and the commands' help.
nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Glossary: glossary.md
  - Calls:
      - guard.md
      - policy.md
      - http.md
      - services.md
      - streams.md
      - recovery.md
      - observability.md
  - Limits:
      - concurrency.md
      - adaptive.md
      - quotas.md
      - fleet.md
      - proxy.md
  - Batches:
      - label-a-spreadsheet.md
      - send.md
      - fetch.md
      - jobs.md
      - idempotency.md
  - Planning:
      - choosing.md
      - planning.md
      - calculator.md
      - Open the calculator: calculator.html
      - simulation.md
  - Project:
      - migrating.md
      - benchmarks.md
      - changelog.md
      - architecture.md
      - contributing.md

not_in_nav: source/

theme:
  name: material
  font: false
  favicon: icon.svg
  icon:
    logo: material/speedometer
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site/style.css]
extra_javascript: [site/calculator_links.js]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as GitHub makes, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      separator: '[\s\-,.:;=()"]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_section_style: list
            docstring_options: {returns_multiple_items: false, warn_missing_types: false}
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_attribute_values: false
            show_root_heading: true
            show_source: false
            line_length: 80
