"""Training and prediction on a GPU. All but `open_device` is written against the array API."""
