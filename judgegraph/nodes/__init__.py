"""The nodes of a judge's graph: state in, update out."""
