"""Pure functions from graph to graph: fusion, bf16 placement, conversions and layout."""
