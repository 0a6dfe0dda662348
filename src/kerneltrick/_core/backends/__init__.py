"""Where kernel values are computed."""
