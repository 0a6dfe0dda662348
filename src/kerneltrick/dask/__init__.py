"""The estimators and searches, fitted on a Dask cluster. They need the extra `dask`."""

from kerneltrick._core.runtime.extras import needs_extra

with needs_extra("dask"):
    from kerneltrick.dask._estimators import SVC, SVCCV, SVR, SVRCV, NuSVC, NuSVR, OneClassSVM

__all__ = ["SVC", "SVCCV", "SVR", "SVRCV", "NuSVC", "NuSVR", "OneClassSVM"]
