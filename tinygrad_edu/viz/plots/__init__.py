"""The Matplotlib pictures: `curves`, examples in `planes`, and an `animation` of both."""
