"""One module for each page: `layout` is its markup, and `serve` runs it for one visitor."""
