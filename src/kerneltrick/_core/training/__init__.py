"""From data to a fitted machine: the five formulations, class pairs and calibration."""
