"""SLO file formats, and the Prometheus rules that are generated from them."""
