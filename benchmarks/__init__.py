"""mmapmatrix beside its peers, on Linux. `python -m benchmarks --help` lists the cases."""
