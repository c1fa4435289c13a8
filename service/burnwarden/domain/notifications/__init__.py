"""What a page or ticket contains, and how storms of them are aggregated."""
