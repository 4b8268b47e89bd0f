"""A CRF over a Dask bag. Dask is imported only once a bag is at hand, so a fitted model needs none."""
