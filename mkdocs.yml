# `nox -s docs` builds the site from a copy of the pages, and adds the menu: see xtask/documents.py.
site_name: GUST
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            preload_modules: [gust_macros]
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            filters: ["!^_"]
