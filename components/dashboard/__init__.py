"""`oci-slurm dashboard`: the page, and the server that keeps it up to date."""
