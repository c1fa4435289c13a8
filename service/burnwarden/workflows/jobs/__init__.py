"""Record job outcomes, and derive budget counts, metrics and notification sections from them."""
