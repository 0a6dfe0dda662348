"""Training and prediction on a GPU.

Only `cupy_device` knows CuPy. The rest uses the array API, and programs that are plain Python, so
all of it also runs on NumPy.
"""
