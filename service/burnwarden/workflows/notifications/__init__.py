"""Building, aggregating and delivering pages and tickets."""
