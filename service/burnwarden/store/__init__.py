"""Tables and queries. No other package contains SQL."""
