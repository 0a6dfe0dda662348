"""Where kernel values are computed: `base.Backend`, and its CPU, CUDA and Dask versions."""
