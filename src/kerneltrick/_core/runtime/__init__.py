"""The machinery under everything else: compilation, SIMD vectors, threads, memory, progress."""
